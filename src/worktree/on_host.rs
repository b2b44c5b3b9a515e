//! What has changed in a checkout on another machine, in one exchange with it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::Changes;
use crate::daemon::off_loop;
use crate::git::{self, Diff, Omitted};
use crate::ssh::{Asker, Cause, Client, Destination, Output, script};

const REVIEW: &str = include_str!("../../assets/remote/review.sh");
/// How much of the new and changed files is compared. The rest are listed like binary ones.
const STORED: usize = 8 << 20;
/// Of all that the host sends.
const MAX_BYTES: usize = 16 << 20;
const MAX_LINES: usize = 1_000_000;
/// The longest that the host may be silent, as it is while git works.
const PATIENCE: Duration = Duration::from_secs(120);
const TOO_LARGE: &str = "the changes are beyond the limit of 16 MiB in a million lines";

impl Changes {
    /// The top of the checkout that holds `directory`, and its changes since the last commit.
    pub async fn on_host(
        client: &Client,
        host: &Destination,
        directory: &Path,
        asker: &Asker,
    ) -> Result<(PathBuf, Self)> {
        let started = client.exec(host, &request(directory), asker).await;
        let (mut channel, facts) = started.map_err(|failure| match failure.cause {
            Cause::Setup => anyhow!("{host}: {}", failure.detail),
            _ => anyhow!("{host}: {failure}"),
        })?;
        let top = script::said(&facts, "top").filter(|top| script::is_path(top));
        let top = top.with_context(|| format!("{host} did not say where the checkout is"))?;
        let sent = receive(&mut channel.output).await.with_context(|| host.to_string())?;
        let changes = off_loop(move |_| read(&sent)).await.with_context(|| host.to_string())?;
        Ok((top.into(), changes))
    }
}

fn request(directory: &Path) -> String {
    let variables = script::variables(&[
        ("directory", &directory.to_string_lossy()),
        ("stored", &STORED.to_string()),
        ("most", &MAX_BYTES.to_string()),
    ]);
    variables + REVIEW
}

async fn receive(output: &mut Output) -> Result<Vec<u8>> {
    let mut sent = Vec::new();
    while timeout(PATIENCE, output.read_buf(&mut sent)).await.context("it does not answer")?? > 0 {
        ensure!(sent.len() <= MAX_BYTES, TOO_LARGE);
    }
    Ok(sent)
}

fn read(mut sent: &[u8]) -> Result<Changes> {
    let lines = sent.iter().filter(|byte| matches!(byte, b'\n' | 0)).count();
    ensure!(lines <= MAX_LINES, TOO_LARGE);
    let mut part = |wanted: &str| match next_part(&mut sent) {
        Some((name, bytes)) if name == wanted => Ok(bytes),
        Some(("error", said)) => {
            let said = String::from_utf8_lossy(said);
            bail!("{:.300}", said.lines().next_back().unwrap_or("git has failed"))
        }
        _ => bail!("its answer was cut short"),
    };
    Ok(Changes {
        since_look: None,
        base: String::from_utf8_lossy(part("base")?).trim().parse()?,
        tree: String::from_utf8_lossy(part("tree")?).trim().parse()?,
        nested: git::names(part("nested")?),
        omitted: Omitted { unreadable: git::names(part("unreadable")?), ..Omitted::default() },
        diff: Diff::read(part("listing")?, part("patch")?)?,
    })
}

/// Takes a line with a name and a size, and that many bytes.
fn next_part<'a>(sent: &mut &'a [u8]) -> Option<(&'a str, &'a [u8])> {
    let (heading, rest) = sent.split_at(sent.iter().position(|byte| *byte == b'\n')?);
    let (name, size) = str::from_utf8(heading).ok()?.split_once(' ')?;
    let (bytes, rest) = rest[1..].split_at_checked(size.parse().ok()?)?;
    *sent = rest;
    Some((name, bytes))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::git::testing::Project;
    use crate::worktree::tests::{TEN, store};

    /// Runs a script in the project, as a host would.
    fn run(project: &Project, script: &str) -> Vec<u8> {
        let home = tempfile::tempdir().unwrap();
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).current_dir(&project.root).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("SHELL", "/usr/bin/true");
        let output = shell.env("HOME", home.path()).env("TMUX_TMPDIR", home.path()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn from_script(project: &Project) -> Changes {
        let common = include_str!("../../assets/remote/common.sh");
        let sent = run(project, &(common.to_owned() + &request(&project.root.join("dir"))));
        let ready = sent.windows(7).position(|bytes| bytes == b"ready\0\n").unwrap();
        read(&sent[ready + 7..]).unwrap()
    }

    #[test]
    fn a_host_gives_the_changes_that_this_machine_would_and_runs_nothing_of_the_checkouts() {
        let project = Project::new(&[
            ("dir/edited", TEN),
            ("moved", &TEN.repeat(3)),
            ("gone", "x\n"),
            ("assumed", "a\n"),
            ("skipped", "s\n"),
            ("mode", "m\n"),
            ("became", "a file\n"),
        ]);
        run(
            &project,
            r#"set -e; echo more >>dir/edited; git mv moved here; rm gone became; chmod +x mode
            git update-index --assume-unchanged assumed; echo more >>assumed
            git update-index --skip-worktree skipped; echo more >>skipped
            mkdir became; echo in >became/in; ln -s nowhere link; printf 'a\0b' >binary
            echo odd >'-a "b" $c
é'; echo ignored >.gitignore; : >ignored; echo '* -diff filter=spy' >.gitattributes
            git init -q inner; : >inner/file"#,
        );
        let here = Changes::uncommitted(&project.repo(), &store(&project).last_look("")).unwrap();
        let here = Changes { base: project.repo().tree_of(&here.base).unwrap(), ..here };
        assert_eq!(here.diff.files.len(), 13);
        run(
            &project,
            r#"for name in filter.spy.clean core.fsmonitor diff.external; do
                git config $name ": >'$PWD/ran'; cat"; done"#,
        );
        let before = run(&project, "find . -type f -exec cksum {} +");
        assert_eq!(from_script(&project), here);
        assert_eq!(run(&project, "find . -type f -exec cksum {} +"), before);
    }

    fn answer(listing: &str, patch: &str) -> Vec<u8> {
        let tree = "a".repeat(40);
        let parts = [("base", &*tree), ("tree", &*tree), ("nested", "in/\0"), ("unreadable", "")];
        let parts = parts.into_iter().chain([("listing", listing), ("patch", patch)]);
        parts
            .flat_map(|(name, text)| format!("{name} {}\n{text}", text.len()).into_bytes())
            .collect()
    }

    #[test]
    fn only_a_whole_answer_within_the_limits_is_taken() {
        let listing = ":100644 100644 1 2 M\0a\0";
        let whole = answer(listing, "diff --git a/a b/a\n@@ -1 +1 @@\n-x\n+y\n");
        let changes = read(&whole).unwrap();
        assert_eq!((changes.diff.files[0].counts(), changes.nested.len()), ((1, 1), 1));
        assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));

        let refusal = |sent: &[u8]| read(sent).unwrap_err().to_string();
        assert_eq!(refusal(b"error 10\nfatal: no\n"), "fatal: no");
        assert_eq!(refusal(&answer(listing, &"\n".repeat(MAX_LINES))), TOO_LARGE);
        assert!(refusal(&answer(listing, "")).contains("leaves out a file"));
        assert!(refusal(b"base 3\n--x").contains("is no id"));
    }
}
