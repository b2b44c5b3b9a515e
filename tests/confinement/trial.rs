//! A mechanism is used only if it works, whatever the kernel says of itself.

use std::os::unix::process::CommandExt;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

use crate::support::{BINARY, Sandbox};

/// What `doctor` says of confinement on a kernel whose `calls` give `error`. With 0, they report
/// success and do nothing.
fn doctor(calls: &[c_long], error: i32) -> String {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for call in calls {
        program.push(step(BPF_JMP | BPF_JEQ, *call as u32, 1));
        program.push(step(BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0));
    }
    program.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let install = move || {
        rustix::thread::set_no_new_privs(true)?;
        let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
        // SAFETY: `filter` and its program outlive the call.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, 2 as c_long, &raw const filter) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(BINARY);
    // SAFETY: `install` makes two system calls, and allocates nothing.
    let output = unsafe { command.pre_exec(install) }.arg("doctor").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().find(|line| line.contains(" confinement ")).unwrap().into()
}

#[test]
fn each_mechanism_covers_for_the_other() {
    let (unshare, landlock) = (libc::SYS_unshare, libc::SYS_landlock_create_ruleset);
    for (calls, error, wanted) in [
        (&[][..], 0, "  namespaces and Landlock "),
        (&[unshare], libc::EPERM, "  Landlock "),
        (&[libc::SYS_mount_setattr], libc::ENOSYS, "  Landlock "),
        (&[landlock], libc::ENOSYS, "  namespaces: "),
        (&[unshare, landlock], libc::ENOSYS, "nothing on this system can confine"),
    ] {
        let said = doctor(calls, error);
        assert!(said.contains(wanted), "{calls:?}: {said}");
    }
}

#[test]
fn a_mechanism_that_only_pretends_is_not_used() {
    let said = doctor(&[libc::SYS_unshare, libc::SYS_landlock_restrict_self], 0);
    assert!(
        said.contains("nothing on this system") && said.contains("read a closed file"),
        "{said}"
    );
}

#[test]
fn the_network_counts_as_closed_only_if_sockets_stay_on_loopback() {
    let said = doctor(&[libc::SYS_unshare], libc::EPERM);
    assert!(said.contains("a closed network has"), "{said}");
    for pretended in [libc::SYS_setsockopt, libc::SYS_shutdown, libc::SYS_seccomp] {
        let said = doctor(&[libc::SYS_unshare, pretended], 0);
        assert!(said.contains("the network cannot be closed"), "{pretended}: {said}");
    }
}
