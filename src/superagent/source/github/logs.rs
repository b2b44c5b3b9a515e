//! The end of a GitHub Actions job's log.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Response, Url, header};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::api::Api;
use crate::superagent::engine::clip;
use crate::superagent::secrets::redact;

/// How much of the end is searched for the step that failed.
const WINDOW: usize = 1 << 20;
const DOWNLOAD_TIME: Duration = Duration::from_secs(60);
const LINE_BYTES: usize = 1000;

/// At most `limit` bytes.
pub async fn end_of_log(api: &Api, repository: &str, job: u64, limit: usize) -> Result<String> {
    let link = api.location(&format!("repos/{repository}/actions/jobs/{job}/logs")).await?;
    let host = link.host_str().unwrap_or_default().to_owned();
    let end = download_end(&api.client, link).await;
    Ok(excerpt(&end.with_context(|| format!("cannot download it from {host}"))?, limit))
}

/// The link is signed, so it needs no token and is kept out of errors.
async fn download_end(client: &Client, link: Url) -> Result<Vec<u8>> {
    let request = || client.get(link.clone()).timeout(DOWNLOAD_TIME);
    let mut response = request().send().await.map_err(reqwest::Error::without_url)?;
    // The storage takes no range that counts from the end.
    if let Some(start @ 1..) = response.content_length().map(|it| it.saturating_sub(WINDOW as u64))
    {
        drop(response);
        let rest = request().header(header::RANGE, format!("bytes={start}-"));
        response = rest.send().await.map_err(reqwest::Error::without_url)?;
    }
    ensure!(response.status().is_success(), "it answers {}", response.status());
    Ok(last_bytes(response).await.map_err(reqwest::Error::without_url)?)
}

async fn last_bytes(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() > 2 * WINDOW {
            bytes.drain(..bytes.len() - WINDOW);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The lines up to the last error, after which there is only the runner's cleaning up.
fn excerpt(log: &[u8], limit: usize) -> String {
    let log = String::from_utf8_lossy(log);
    let mut lines: Vec<&str> = log.trim_start_matches('\u{feff}').lines().map(untimed).collect();
    if let Some(error) = lines.iter().rposition(|line| line.starts_with("##[error]")) {
        lines.truncate(error + 1);
    }
    let (mut kept, mut size) = (Vec::new(), 0);
    for line in lines.into_iter().rev().map(readable).filter(|line| !line.trim().is_empty()) {
        size += line.len() + 1;
        if size > limit {
            break;
        }
        kept.push(line);
    }
    kept.reverse();
    kept.join("\n")
}

fn untimed(line: &str) -> &str {
    let timed = line.split_once(' ');
    timed.filter(|(time, _)| OffsetDateTime::parse(time, &Rfc3339).is_ok()).map_or(line, |it| it.1)
}

/// Without colours, and in its last state if it was redrawn.
fn readable(line: &str) -> String {
    let last = line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default();
    clip(&redact(&anstream::adapter::strip_str(last).to_string()), LINE_BYTES).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_cut_to_whole_plain_lines_that_end_at_its_last_error() {
        let lines = ["first", "\x1b[31mred\x1b[m", "", "10%\r99%\r", "##[error]exit 1", "cleanup"];
        let timed = lines.map(|line| format!("2026-03-01T10:00:00.1234567Z {line}\n"));
        let log = format!("\u{feff}{}", timed.concat());
        assert_eq!(excerpt(log.as_bytes(), 100), "first\nred\n99%\n##[error]exit 1");
        assert_eq!(excerpt(log.as_bytes(), 22), "99%\n##[error]exit 1");
        assert_eq!(excerpt(b"no time\n\xff", 100), "no time\n\u{fffd}");
        assert_eq!(excerpt("长".repeat(9000).as_bytes(), 2000), "长".repeat(333));
    }
}
