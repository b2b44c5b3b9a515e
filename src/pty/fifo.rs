//! The reading end of a FIFO that others write as they like.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::Receiver;

/// It never reads as ended, since it is open for writing too.
pub struct Fifo {
    pipe: Receiver,
    /// After `pipe`, so that the thread wakes to find that closed.
    _alarm: Option<Alarm>,
}

/// Wakes the thread that waits in a read of the FIFO.
struct Alarm(File);

impl Drop for Alarm {
    fn drop(&mut self) {
        // This fails if the FIFO is full, and then the thread has enough to wake it.
        self.0.write_all(b"\n").ok();
    }
}

impl Fifo {
    /// Makes one for the user alone.
    pub fn make(path: &Path) -> io::Result<()> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: `path` ends in a NUL and outlives the call.
        match unsafe { libc::mkfifo(path.as_ptr(), 0o600) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Must be called inside a tokio runtime.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_on(cfg!(target_os = "macos"), path)
    }

    /// macOS tells kqueue of a write to a FIFO only once that write has ended, and one of more than
    /// 8 KiB cannot end before some is read. A blocking read does wake, so there a thread passes
    /// everything on to a plain pipe.
    fn open_on(is_mac: bool, path: &Path) -> io::Result<Self> {
        let mut fifo = File::options().read(true).write(true).open(path)?;
        if !is_mac {
            return Ok(Self { pipe: Receiver::from_file(fifo)?, _alarm: None });
        }
        let alarm = Alarm(File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path)?);
        let (reader, mut writer) = io::pipe()?;
        let pipe = Receiver::from_owned_fd(reader.into())?;
        thread::Builder::new().spawn(move || -> io::Result<()> {
            // Not `io::copy`, which may splice, and hold a lock of the pipe's while it waits.
            let mut buffer = [0; 8 << 10];
            loop {
                match fifo.read(&mut buffer) {
                    Ok(0) => return Ok(()),
                    Ok(count) => writer.write_all(&buffer[..count])?,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
        })?;
        Ok(Self { pipe, _alarm: Some(alarm) })
    }
}

impl AsyncRead for Fifo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_read(cx, buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::{Duration, Instant};

    use tokio::io::AsyncReadExt;

    use super::*;

    fn runtime() -> tokio::runtime::Runtime {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
    }

    #[test]
    fn one_long_write_is_read_whole_and_dropping_it_leaves_no_reader() {
        let folder = tempfile::tempdir().unwrap();
        let (path, sent) = (folder.path().join("fifo"), "0123456789".repeat(100_000));
        Fifo::make(&path).unwrap();
        for is_mac in [true, cfg!(target_os = "macos")] {
            thread::scope(|scope| {
                runtime().block_on(async {
                    let mut fifo = Fifo::open_on(is_mac, &path).unwrap();
                    scope.spawn(|| fs::write(&path, &sent).unwrap());
                    let mut read = vec![0; sent.len()];
                    fifo.read_exact(&mut read).await.unwrap();
                    assert!(read == sent.as_bytes());
                })
            });
            let began = Instant::now();
            let poke = || File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path);
            while poke().is_ok() {
                assert!(began.elapsed() < Duration::from_secs(60), "it is still read");
                thread::sleep(Duration::from_millis(5));
            }
        }
    }

    #[test]
    fn on_a_mac_a_write_that_fills_the_fifo_ends_with_no_event() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fifo");
        Fifo::make(&path).unwrap();
        let runtime = runtime();
        let _entered = runtime.enter();
        let _fifo = Fifo::open_on(true, &path).unwrap();
        let mut writer = File::options().write(true).open(&path).unwrap();
        #[cfg(target_os = "linux")]
        // SAFETY: this only sets the size of an open pipe, here to what it is on macOS.
        unsafe {
            let fd = std::os::fd::AsRawFd::as_raw_fd(&writer);
            assert!(libc::fcntl(fd, libc::F_SETPIPE_SZ, 8 << 10) > 0);
        }
        // The runtime never runs, so no event is seen.
        let (done, ended) = std::sync::mpsc::channel();
        thread::spawn(move || done.send(writer.write_all(&[0; 12 << 10]).is_ok()));
        assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Ok(true));
    }
}
