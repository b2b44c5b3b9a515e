//! GitHub Actions: jobs, and the storage that their logs are in.

use super::people::Check;
use super::{Repository, Request, Response, World};

const SIGNATURE: &str = "sig=dummy-signature";

impl Repository<'_> {
    /// A job that failed on the tip of a branch, after its step had printed `output`.
    pub fn failed_job(&self, branch: &str, name: &str, output: &str) {
        let end = ["##[error]Process completed with exit code 1.", "Post job cleanup."];
        let lines = ["##[group]Run make check", "##[endgroup]"].into_iter();
        let lines = lines.chain(output.lines()).chain(end);
        let log: String =
            lines.map(|line| format!("2026-03-01T10:00:00.1234567Z {line}\n")).collect();
        let check = Check {
            commit: self.git(&["rev-parse", branch]),
            name: name.into(),
            is_run: true,
            result: "failure",
            log: Some(format!("\u{feff}{log}")),
        };
        self.github.world().checks.push(check);
    }
}

impl World {
    /// By the id that each shares with its check run.
    pub(super) fn jobs(&self) -> impl Iterator<Item = (usize, &Check)> {
        self.checks.iter().enumerate().filter(|(_, check)| check.log.is_some())
    }

    pub(super) fn link_to_log(&self, job: usize) -> String {
        format!("{}/storage/{job}?{SIGNATURE}", self.address)
    }

    /// It takes a signed link and no other credentials, and no range that counts from the end.
    pub(super) fn serve_log(&mut self, request: &Request) -> Response {
        let answer =
            |status, body: &[u8]| Response { status, headers: Vec::new(), body: body.into() };
        if request.headers.contains_key("authorization") || request.url.query() != Some(SIGNATURE) {
            return answer(401, b"<Error><Code>InvalidAuthenticationInfo</Code></Error>");
        }
        if self.is_lagging("GET /storage") {
            return answer(404, b"<Error><Code>BlobNotFound</Code></Error>");
        }
        let job: usize = request.url.path().rsplit('/').next().unwrap().parse().unwrap();
        let log = self.checks[job].log.as_ref().unwrap().as_bytes();
        let range = request.headers.get("range");
        match range.and_then(|it| it.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()) {
            Some(start) => answer(206, &log[start..]),
            None => answer(200, log),
        }
    }
}
