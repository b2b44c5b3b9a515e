//! The image on the clipboard of the machine that the user sits at.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::clipboard::{Variables, has, is_local};
use crate::daemon::spawn_off_loop;

const MAX_BYTES: usize = 16 << 20;
const TOOL_TIME: Duration = Duration::from_secs(5);
/// Each format's type, how its files begin, and their extension.
const FORMATS: [(&str, &[u8], &str); 2] =
    [("image/png", b"\x89PNG\r\n", "png"), ("image/jpeg", b"\xff\xd8\xff", "jpg")];
/// AppleScript prints the image in hexadecimal, after this.
const APPLE_DATA: &str = "«data PNGf";

pub struct Image {
    pub bytes: Vec<u8>,
    pub extension: &'static str,
}

impl Image {
    /// `env` is that of the user's terminal.
    pub async fn from_clipboard(env: &Variables) -> Result<Self> {
        ensure!(
            is_local(env),
            "this terminal is attached over SSH, so its clipboard is out of reach"
        );
        let mut has_tool = false;
        for tool in tools(env) {
            let Some(printed) = run(&tool, env).await else { continue };
            has_tool = true;
            let bytes = from_applescript(&printed).unwrap_or(printed);
            if let Some((.., extension)) = FORMATS.iter().find(|it| bytes.starts_with(it.1)) {
                ensure!(bytes.len() <= MAX_BYTES, "an image has at most {} MiB", MAX_BYTES >> 20);
                return Ok(Self { bytes, extension });
            }
        }
        ensure!(has_tool, "reading the clipboard takes a display, and wl-paste or xclip");
        bail!("the clipboard holds no image")
    }
}

fn tools(env: &Variables) -> Vec<Vec<&'static str>> {
    let mut tools = Vec::new();
    if cfg!(target_os = "macos") {
        tools.push(vec!["osascript", "-e", "the clipboard as «class PNGf»"]);
    }
    for (kind, ..) in FORMATS {
        if has(env, "WAYLAND_DISPLAY") {
            tools.push(vec!["wl-paste", "--no-newline", "--type", kind]);
        }
        if has(env, "DISPLAY") {
            tools.push(vec!["xclip", "-selection", "clipboard", "-target", kind, "-out"]);
        }
    }
    tools
}

/// What it prints, which is nothing if it hangs. None if it is not installed.
async fn run(argv: &[&str], env: &Variables) -> Option<Vec<u8>> {
    let mut command = Command::new(argv[0]);
    command.args(&argv[1..]).envs(env).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = spawn_off_loop(command).await.ok()?;
    // Beyond the limit even in hexadecimal.
    let mut output = child.stdout.take()?.take(3 * MAX_BYTES as u64);
    let mut printed = Vec::new();
    let is_whole = matches!(timeout(TOOL_TIME, output.read_to_end(&mut printed)).await, Ok(Ok(_)));
    Some(if is_whole { printed } else { Vec::new() })
}

fn from_applescript(printed: &[u8]) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let pairs = printed.strip_prefix(APPLE_DATA.as_bytes())?.chunks_exact(2);
    Some(pairs.map_while(|pair| Some((digit(pair[0])? * 16 + digit(pair[1])?) as u8)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn applescript_is_decoded() {
        assert_eq!(from_applescript("«data PNGf89504E47»\n".as_bytes()).unwrap(), b"\x89PNG");
        assert_eq!(from_applescript(b"\x89PNG"), None);
    }
}
