//! The host keys that plainly match. libssh2's own reader accepts a revoked key, so `ssh-keygen`
//! does the looking up; and every other verdict is left to `ssh`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Options;
use super::settings::Settings;

/// Each key's type and bytes.
#[derive(Debug, Default)]
pub struct Trusted(Vec<(String, Vec<u8>)>);

impl Trusted {
    /// None if there is no such key, or no certainty.
    pub async fn look_up(options: &Options, settings: &Settings) -> Option<Self> {
        let mut lines = String::new();
        for file in settings.known_files(&options.home())? {
            if tokio::fs::metadata(&file).await.is_err() {
                continue;
            }
            let mut keygen = options.command("ssh-keygen");
            keygen.arg("-F").arg(settings.known_name()).arg("-f").arg(file);
            let output = crate::daemon::output_off_loop(keygen).await.ok()?;
            // Status 1 says that the file has no line for the host.
            output.status.code().filter(|code| *code <= 1)?;
            lines += &String::from_utf8_lossy(&output.stdout);
        }
        Some(Self::parse(&lines)).filter(|trusted| !trusted.0.is_empty())
    }

    fn parse(lines: &str) -> Self {
        let (mut keys, mut revoked) = (Vec::new(), Vec::new());
        for line in lines.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["@revoked", _, _, key, ..] => revoked.extend(STANDARD.decode(key)),
                [names, kind, key, ..] if !names.starts_with(['#', '@']) => {
                    keys.extend(STANDARD.decode(key).map(|key| (kind.to_owned(), key)));
                }
                _ => {}
            }
        }
        keys.retain(|(_, key)| !revoked.contains(key));
        Self(keys)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.0.iter().any(|(_, known)| known == key)
    }

    /// Those of the `allowed` algorithms that would make the host show one of these keys.
    pub fn algorithms(&self, allowed: &str) -> String {
        let is_known = |algorithm: &&str| {
            let kind = if algorithm.starts_with("rsa-sha2-") { "ssh-rsa" } else { algorithm };
            !algorithm.contains("-cert-") && self.0.iter().any(|(known, _)| known == kind)
        };
        allowed.split(',').filter(is_known).collect::<Vec<_>>().join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_lines_that_nothing_revokes_are_trusted() {
        let trusted = Trusted::parse(
            "# Host h found: line 1\nh ssh-ed25519 YQ==\n@revoked * ssh-ed25519 YQ==\n\
             @cert-authority h ssh-ed25519 Yg==\n|1|x|y ssh-rsa Yw== comment\n",
        );
        assert_eq!([b"a", b"b", b"c"].map(|key| trusted.contains(key)), [false, false, true]);
        let allowed = "ssh-ed25519,rsa-sha2-512-cert-v01@openssh.com,rsa-sha2-512";
        assert_eq!(trusted.algorithms(allowed), "rsa-sha2-512");
    }
}
