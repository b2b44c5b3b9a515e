//! What the system tells about other processes.

use std::collections::HashSet;

pub use system::{arguments, directory, find, ignores_hangup, is_fed, resident, uses};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    pub name: String,
    /// Tells it from a later process with the same id.
    started: u64,
}

impl Process {
    pub fn is_alive(&self) -> bool {
        find(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Named after its id.
    #[cfg(test)]
    pub fn made_up([pid, parent, group, session]: [u32; 4]) -> Self {
        Self { pid, parent, group, session, name: format!("p{pid}"), started: 0 }
    }
}

/// This starts no process, whose end a caller that waits for any child could take.
pub fn all() -> Vec<Process> {
    system::ids().into_iter().filter_map(find).collect()
}

/// Whether its program was started with `NAME=VALUE`. False if the system does not tell.
pub fn has_variable(pid: u32, assignment: &str) -> bool {
    system::environment(pid).split(|byte| *byte == 0).any(|it| it == assignment.as_bytes())
}

/// The processes whose program was started with this `NAME=VALUE`.
pub fn started_with(assignment: &str) -> Vec<u32> {
    all().into_iter().map(|it| it.pid).filter(|pid| has_variable(*pid, assignment)).collect()
}

/// The process and those above it, nearest first.
pub fn lineage(pid: u32) -> Vec<u32> {
    const MAX_DEPTH: usize = 256;
    let chain = std::iter::successors(find(pid), |process| find(process.parent));
    chain.take(MAX_DEPTH).map(|process| process.pid).collect()
}

/// The processes in `family`, and all below them.
pub fn with_descendants(everyone: &[Process], mut family: HashSet<u32>) -> HashSet<u32> {
    loop {
        let before = family.len();
        for process in everyone {
            if family.contains(&process.parent) {
                family.insert(process.pid);
            }
        }
        if family.len() == before {
            return family;
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::Process;

    /// None for a zombie too.
    pub fn find(pid: u32) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        let id = |index: usize| fields.get(index)?.parse::<u32>().ok();
        (!matches!(*fields.first()?, "Z" | "X")).then_some(Process {
            pid,
            parent: id(1)?,
            group: id(2)?,
            session: id(3)?,
            name: name.to_owned(),
            started: fields.get(19)?.parse().ok()?,
        })
    }

    pub fn ids() -> Vec<u32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub fn environment(pid: u32) -> Vec<u8> {
        fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
    }

    /// In bytes.
    pub fn resident(pid: u32) -> Option<u64> {
        let pages = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
        Some(pages.split(' ').nth(1)?.parse::<u64>().ok()? * rustix::param::page_size() as u64)
    }

    pub fn directory(pid: u32) -> Option<PathBuf> {
        let path = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
        Some(path).filter(|path| !path.to_string_lossy().ends_with(" (deleted)"))
    }

    /// With the program first. None if there are more than anybody types.
    pub fn arguments(pid: u32) -> Option<Vec<String>> {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        (line.len() <= 16 << 10).then(|| line.split_terminator('\0').map(Into::into).collect())
    }

    pub fn ignores_hangup(pid: u32) -> bool {
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
            .is_some_and(|mask| mask & 1 != 0)
    }

    /// Whether its standard input is a pipe or a socket.
    pub fn is_fed(pid: u32) -> bool {
        let input = fs::read_link(format!("/proc/{pid}/fd/0")).unwrap_or_default();
        ["pipe:", "socket:"].iter().any(|kind| input.to_string_lossy().starts_with(kind))
    }

    /// Whether its standard input, output or error is this terminal.
    pub fn uses(pid: u32, terminal: &Path) -> bool {
        (0..3).any(|fd| {
            fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|path| path == terminal)
        })
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::ffi::OsString;
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStringExt;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use super::Process;

    /// # Safety
    /// `T` must be the structure that `flavor` fills in.
    unsafe fn info<T>(pid: u32, flavor: libc::c_int) -> Option<T> {
        let mut value = MaybeUninit::<T>::zeroed();
        let size = size_of::<T>() as libc::c_int;
        // SAFETY: the buffer has the size given, and is read only if it was filled.
        unsafe {
            let filled =
                libc::proc_pidinfo(pid as libc::c_int, flavor, 0, value.as_mut_ptr().cast(), size);
            (filled == size).then(|| value.assume_init())
        }
    }

    fn bytes(text: &[libc::c_char]) -> Vec<u8> {
        text.iter().take_while(|byte| **byte != 0).map(|byte| *byte as u8).collect()
    }

    /// None for a zombie too.
    pub fn find(pid: u32) -> Option<Process> {
        // SAFETY: this flavor fills in a `proc_bsdshortinfo`.
        let bsd: libc::proc_bsdshortinfo = unsafe { info(pid, libc::PROC_PIDT_SHORTBSDINFO) }?;
        // Refused for another user's process, such as `sudo`, which we cannot signal either.
        // SAFETY: this flavor fills in a `proc_bsdinfo`.
        let own: Option<libc::proc_bsdinfo> = unsafe { info(pid, libc::PROC_PIDTBSDINFO) };
        let session =
            rustix::process::getsid(Some(rustix::process::Pid::from_raw(pid as i32)?)).ok()?;
        (bsd.pbsi_status != libc::SZOMB).then(|| Process {
            pid,
            parent: bsd.pbsi_ppid,
            group: bsd.pbsi_pgid,
            session: session.as_raw_pid() as u32,
            name: String::from_utf8_lossy(&bytes(&bsd.pbsi_comm)).into_owned(),
            started: own.map_or(0, |it| it.pbi_start_tvsec * 1_000_000 + it.pbi_start_tvusec),
        })
    }

    pub fn ids() -> Vec<u32> {
        // No id is higher, so there cannot be more.
        const MOST: usize = 99_999;
        let mut ids = vec![0_u32; MOST];
        let size = size_of_val(&*ids) as libc::c_int;
        // SAFETY: the buffer has the size given, in bytes.
        let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size) };
        ids.truncate(count.try_into().unwrap_or(0));
        ids
    }

    /// After its program's path and its arguments, which end in NUL as the variables do.
    pub fn environment(pid: u32) -> Vec<u8> {
        let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as libc::c_int];
        // SAFETY: `sysconf` takes any number. The name and the buffer have the lengths given.
        unsafe {
            let mut size = usize::try_from(libc::sysconf(libc::_SC_ARG_MAX)).unwrap_or(0);
            let mut text = vec![0_u8; size];
            let (into, nothing) = (text.as_mut_ptr().cast(), std::ptr::null_mut());
            let failed = libc::sysctl(name.as_mut_ptr(), 3, into, &mut size, nothing, 0) != 0;
            text.truncate(if failed { 0 } else { size });
            text
        }
    }

    /// In bytes.
    pub fn resident(pid: u32) -> Option<u64> {
        // SAFETY: this flavor fills in a `proc_taskinfo`.
        let task: libc::proc_taskinfo = unsafe { info(pid, libc::PROC_PIDTASKINFO) }?;
        Some(task.pti_resident_size)
    }

    pub fn directory(pid: u32) -> Option<PathBuf> {
        // SAFETY: this flavor fills in a `proc_vnodepathinfo`.
        let paths: libc::proc_vnodepathinfo = unsafe { info(pid, libc::PROC_PIDVNODEPATHINFO) }?;
        Some(OsString::from_vec(bytes(paths.pvi_cdir.vip_path.as_flattened())).into())
    }

    /// Not asked of macOS, where only a shell's own marks tell what it runs.
    pub fn arguments(_pid: u32) -> Option<Vec<String>> {
        None
    }

    /// macOS does not tell, so `uses` alone decides what was detached.
    pub fn ignores_hangup(_pid: u32) -> bool {
        true
    }

    /// Whether its standard input is a pipe or a socket.
    pub fn is_fed(pid: u32) -> bool {
        let input = output("/usr/sbin/lsof", &["-a", "-p", &pid.to_string(), "-d", "0", "-Ft"]);
        input.lines().any(|line| line == "tPIPE" || line == "tunix")
    }

    /// Whether its output goes to this terminal; `nohup` leaves the input alone here.
    pub fn uses(pid: u32, terminal: &Path) -> bool {
        let files = output("/usr/sbin/lsof", &["-a", "-p", &pid.to_string(), "-d", "1,2", "-Fn"]);
        files
            .lines()
            .any(|line| line.strip_prefix('n').is_some_and(|path| Path::new(path) == terminal))
    }

    fn output(program: &str, args: &[&str]) -> String {
        let output = Command::new(program).args(args).output();
        output
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
            .unwrap_or_default()
    }
}
