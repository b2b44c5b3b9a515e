//! A policy as a profile for the sandbox of macOS.

use std::ffi::OsString;
use std::process::Command;

use super::{Access, Policy};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Of several rules for one operation, the last that matches counts.
const BASE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper")
    (subpath "/dev/fd"))
(deny file-read-data (regex #"^/dev/(ttys|r?disk)"))
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx")
    (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(deny signal)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny appleevent-send lsopen job-creation)
(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc")
    (global-name "com.apple.pasteboard.1"))
(deny network-outbound (remote unix-socket))
"#;
const NAME_LOOKUP: &str = r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))
"#;
const ONLY_LOOPBACK: &str = r#"(deny network-outbound (remote ip))
(allow network-outbound (remote ip "localhost:*"))
"#;

/// `program` inside the sandbox.
pub fn command(policy: &Policy, program: &OsString) -> Command {
    let mut command = Command::new(SANDBOX_EXEC);
    let mut profile = BASE.to_owned();
    profile += if policy.limits_network() { ONLY_LOOPBACK } else { NAME_LOOKUP };
    // Paths go as parameters, so that none is read as part of the profile.
    for (number, (path, access)) in policy.rules().enumerate() {
        let mut parameter = OsString::from(format!("-DP{number}="));
        parameter.push(path);
        command.arg(parameter);
        let place = format!("(subpath (param \"P{number}\"))");
        profile += &match access {
            // Looking a path up needs the metadata of the folders above it.
            Access::Closed => format!("(deny file-read-data file-write* {place})\n"),
            Access::Read => format!("(allow file-read-data {place})\n(deny file-write* {place})\n"),
            Access::Write => {
                format!("(allow file-read-data file-write* network-outbound {place})\n")
            }
        };
    }
    command.arg("-p").arg(profile).arg("--").arg(program);
    command
}
