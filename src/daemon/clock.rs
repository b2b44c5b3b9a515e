//! Waiting for a time of day. The runtime's own timers stand still while the machine sleeps.

use std::time::{Duration, SystemTime};

/// How often the clock is read where the system gives no alarm.
const LOOK_AGAIN: Duration = Duration::from_secs(20);

pub async fn sleep_until(at: SystemTime) {
    #[cfg(target_os = "linux")]
    if let Err(error) = alarm(at).await {
        tracing::warn!("cannot set an alarm: {error}");
    }
    while let Ok(left) = at.duration_since(SystemTime::now()) {
        tokio::time::sleep(left.min(LOOK_AGAIN)).await;
    }
}

#[cfg(target_os = "linux")]
async fn alarm(at: SystemTime) -> std::io::Result<()> {
    use std::io::Error;
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

    use tokio::io::unix::AsyncFd;

    // A time of zero would turn the timer off.
    let time = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let time = time.max(Duration::from_secs(1));
    // SAFETY: a new descriptor has no other owner, all zeroes are a valid `itimerspec`, and the
    // call only reads it.
    let timer = unsafe {
        let timer = match libc::timerfd_create(libc::CLOCK_REALTIME, libc::TFD_CLOEXEC) {
            -1 => return Err(Error::last_os_error()),
            descriptor => OwnedFd::from_raw_fd(descriptor),
        };
        let mut setting: libc::itimerspec = std::mem::zeroed();
        setting.it_value.tv_sec = time.as_secs() as _;
        setting.it_value.tv_nsec = time.subsec_nanos() as _;
        let (flags, old) = (libc::TFD_TIMER_ABSTIME, std::ptr::null_mut());
        if libc::timerfd_settime(timer.as_raw_fd(), flags, &setting, old) == -1 {
            return Err(Error::last_os_error());
        }
        timer
    };
    // SAFETY: the descriptor is owned, and is never replaced while it is registered.
    unsafe { AsyncFd::register(timer) }?.readable().await.map(drop)
}
