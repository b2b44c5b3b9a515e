//! Pushing work to a repository of the test's, and opening its pull request with the real `gh`.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::landing::{hand_off, has, project, show};
use crate::support::sandbox::installed;
use crate::support::{Sandbox, Workbench};
use crate::worktrees::{git, only_worktree};

const ADDRESS: &str = "https://github.com/owner/project/pull/7";

/// It pushes to `remote.git`, which has the first commit.
fn with_remote(sandbox: Sandbox) -> Workbench {
    let bench = project(sandbox);
    bench.sh(
        "git init -q --bare ../remote.git; git remote add origin https://github.com/owner/project.git
         git remote set-url --push origin \"$PWD/../remote.git\"; git push -qu origin main",
    );
    bench
}

fn pushed(bench: &Workbench, branch: &str) -> String {
    git(
        bench,
        &[
            "--git-dir=../remote.git",
            "log",
            "--format=%s",
            "--name-only",
            &format!("main..{branch}"),
        ],
    )
}

/// Answers `gh` on a socket in the sandbox, and gives the input of each pull request that it opens.
fn serve_gh(bench: &Workbench) -> Receiver<Value> {
    let socket = bench.root().join("github.sock");
    bench.write("home/.config/gh/config.yml", format!("http_unix_socket: {}\n", socket.display()));
    let listener = UnixListener::bind(socket).unwrap();
    let (opened, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = read_request(&stream);
            let query = request["query"].as_str().unwrap_or_default();
            let data = if query.contains("createPullRequest") {
                opened.send(request["variables"]["input"].clone()).unwrap();
                json!({"createPullRequest": {"pullRequest": {"id": "P", "url": ADDRESS}}})
            } else if query.contains("pullRequests") {
                json!({"repository": {"pullRequests": {"nodes": []}, "defaultBranchRef": {"name": "main"}}})
            } else {
                let owner = json!({"login": "owner"});
                json!({"repository": {"id": "R", "name": "project", "owner": owner, "defaultBranchRef": {"name": "main"}}})
            };
            let body = json!({ "data": data }).to_string();
            let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
            write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok();
        }
    });
    receiver
}

fn read_request(stream: &UnixStream) -> Value {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
    serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default()
}

#[test]
#[ignore = "needs gh; run tests/run"]
fn work_is_shown_pushed_without_force_and_opened_as_a_pull_request() {
    let mut sandbox = Sandbox::new();
    sandbox.add_to_path(installed("gh/bin"));
    for (name, value) in
        [("GH_TOKEN", "dummy"), ("GH_NO_UPDATE_NOTIFIER", "1"), ("GH_TELEMETRY", "false")]
    {
        sandbox.set(name, value);
    }
    let bench = with_remote(sandbox);
    let opened = serve_gh(&bench);
    bench.sh("echo 1 > unpushed.txt; git add .; git commit -qm Unpushed; echo secret > draft.txt");
    hand_off(&bench, "Use --it", "echo greet > uses/b.sh");
    let shown = bench.run(&["handoff", "publish", "1", "--dry-run"]);
    has(shown.clone(), &["Branch use-it-1", "remote.git", "Unpushed", "unpushed.txt, uses/b.sh"]);
    assert!(!shown.contains("draft") && git(&bench, &["branch", "--list", "use*"]).is_empty());

    assert_eq!(
        bench.run(&["handoff", "publish", "1"]),
        format!("Pushed use-it-1 to origin: {ADDRESS}")
    );
    bench.run(&["session", "upgrade"]);
    has(bench.run(&["handoff", "show", "1"]), &["last publish: Pushed use-it-1", ADDRESS]);
    assert_eq!(pushed(&bench, "use-it-1"), "Use --it\n\nuses/b.sh\nUnpushed\n\nunpushed.txt");
    let input = opened.try_recv().unwrap();
    assert_eq!(
        [&input["title"], &input["headRefName"], &input["baseRefName"]],
        ["Use --it", "use-it-1", "main"]
    );
    has(input["body"].to_string(), &["status 0"]);

    assert_eq!(show(&bench, "1")["acceptance"], "pending");
    bench.run(&["handoff", "rework", "1", "RUN echo greet > uses/c.sh END"]);
    let screen = bench.attach_sized(80, 24);
    screen.palette("handoff open 1");
    screen.see("Check ✓ passed");
    screen.send("P");
    screen.see("a new commit with this work");
    assert!(!pushed(&bench, "use-it-1").contains("c.sh"));
    bench.sh("git --git-dir=../remote.git update-ref refs/heads/use-it-1 $(git --git-dir=../remote.git commit-tree -p main -m Theirs main^{tree})");
    screen.enter("");
    screen.see("rejected");
    assert_eq!(pushed(&bench, "use-it-1"), "Theirs");
    assert_eq!(git(&bench, &["show", "--format=", "--name-only", "use-it-1"]), "uses/c.sh");
}

#[test]
fn failing_work_is_not_pushed_and_updated_work_merges_the_newer_commits() {
    let bench = with_remote(Sandbox::new());
    bench.script("gh", "#!/no/such/interpreter\n");
    hand_off(&bench, "Bad", "echo false > uses/b.sh");
    has(bench.fail(&["handoff", "publish", "1"]), &["fails its check", "--no-check"]);
    assert_eq!(git(&bench, &["--git-dir=../remote.git", "branch", "--list", "bad*"]), "");
    bench.run(&["handoff", "publish", "1", "--no-check"]);

    hand_off(&bench, "Add", "echo work >> greeting.txt");
    bench.run(&["handoff", "publish", "2"]);
    git(&bench, &["switch", "-q", "add-2"]);
    assert_eq!(show(&bench, "2")["acceptance"], "pending");
    bench.sh("git switch -q main; echo mine >> greeting.txt; git commit -qam Mine; echo secret > draft.txt");
    bench.run(&["handoff", "update", "2"]);
    let shown = bench.run(&["handoff", "publish", "2", "--dry-run", "-m", "Catch up"]);
    has(shown, &[" Mine\n", "the message:\n  Catch up"]);
    bench.run(&["handoff", "publish", "2"]);
    let there = |args: &[&str]| git(&bench, &[&["--git-dir=../remote.git"], args].concat());
    assert_eq!(there(&["rev-parse", "add-2^2"]), git(&bench, &["rev-parse", "main"]));
    assert_eq!(there(&["diff", "--numstat", "add-2^2", "add-2"]), "1\t0\tgreeting.txt");
}

#[test]
fn an_accepted_commit_is_pushed_and_bad_input_is_refused() {
    let bench = with_remote(Sandbox::new());
    // In case the machine has one.
    bench.script("gh", "#!/no/such/interpreter\n");
    hand_off(&bench, "Use", "echo greet > uses/b.sh");
    has(bench.fail(&["handoff", "publish", "1", "--remote", "nowhere"]), &["no remote `nowhere`"]);
    bench.run(&["handoff", "accept", "1"]);
    has(bench.fail(&["handoff", "publish", "1"]), &["accepted into your files"]);
    bench.run(&["handoff", "undo", "1"]);
    bench.run(&["handoff", "accept", "1", "--commit"]);
    has(
        bench.run(&["handoff", "publish", "1", "--branch", "topic"]),
        &["Pushed topic to origin; with `gh`"],
    );
    assert_eq!(pushed(&bench, "topic"), "Use\n\nuses/b.sh");
}

#[test]
fn the_preview_says_what_is_known_of_a_worktrees_check() {
    let bench = with_remote(Sandbox::new());
    bench.script("gh", "#!/no/such/interpreter\n");
    bench.run(&["pane", "new", "--worktree", "side"]);
    let work = only_worktree(&bench).join("uses/b.sh");
    let preview = || bench.run(&["worktree", "publish", "side", "--dry-run"]);
    let check = ["worktree", "check", "side", "--command", "sh check.sh"];
    bench.write(&work, "false\n");
    has(preview(), &["The work has never been checked."]);

    hand_off(&bench, "Gives the project a check", "echo true > uses/c.sh");
    bench.sh("echo mine >> greeting.txt; git commit -qam Mine");
    has(preview(), &["The work has never been checked."]);
    has(bench.fail(&["worktree", "publish", "side"]), &["fails its check", "--no-check"]);
    assert_eq!(git(&bench, &["ls-remote", "../remote.git", "side"]), "");

    bench.fail(&check);
    has(preview(), &["Its last check failed."]);
    bench.write(&work, "true\n");
    bench.run(&check);
    assert!(preview().starts_with("Branch side. This goes to"), "{}", preview());
    bench.write(&work, "greet\n");
    has(preview(), &["The work has changed since its check passed."]);
}
