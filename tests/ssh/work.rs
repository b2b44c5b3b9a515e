//! Hand-offs, races and worktrees on a host that shares no file with this machine.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::moving::HOLD;
use crate::support::sshd::{Sshd, with_far_host};
use crate::support::{Answer, BINARY, PROMPT, Sandbox, Workbench, eventually, until};

pub const CHECK: &str = "sh check.sh";
pub const GREET: &str = "echo hello > greeting";
const PROJECT: &str = "git init -q -b main && echo '*.log' >.gitignore && echo hi >greeting && \
    echo 'grep -q hello greeting && ! test -e veto' >check.sh && git add . && git commit -qm Start";

/// Both machines have a project of their own. The host also has the agent `executor`, which runs
/// what a goal holds between RUN and END.
pub struct Machines {
    pub bench: Workbench,
    pub sshd: Sshd,
    pub host: Sandbox,
}

impl Machines {
    fn new(sandbox: Sandbox) -> Self {
        let (bench, sshd, host) = with_far_host(sandbox);
        for machine in [&*bench, &host] {
            machine.write("home/.gitconfig", "[user]\nname = test\nemail = test@localhost\n");
            machine.sh(PROJECT);
        }
        host.script("executor", include_str!("../e2e/fixtures/shell-agent"));
        let agent = "[agents.executor]\ncommand = ['executor']\nacp = ['executor']\n";
        host.write("home/.config/superterm/config.toml", agent);
        let settings = bench.read(bench.config_file());
        bench.configure(&format!("handoff.check_returns = 0\n{settings}"));
        symlink(BINARY, host.on_disk("bin/superterm")).unwrap();
        Self { bench, sshd, host }
    }

    pub fn plain() -> Self {
        Self::new(Sandbox::new().with_tools())
    }

    pub fn new_handoff(&self, work: &str, check: &str, options: &[&str]) -> String {
        let goal = format!("Greet\n\nRUN {work} END");
        let new = ["handoff", "new", &goal, "--criteria", "It greets", "--check", check];
        self.bench.run(&[&new[..], &["--agent", "executor", "--host", "box"], options].concat())
    }

    pub fn show(&self, id: &str) -> Value {
        serde_json::from_str(&self.bench.run(&["handoff", "show", id, "--json"])).unwrap()
    }

    #[track_caller]
    pub fn expect(&self, id: &str, field: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(|| {
            let shown = self.show(id);
            if shown[field] == value { Ok(()) } else { Err(shown.to_string()) }
        })
    }

    /// Where this process finds the files of the host's worktrees.
    pub fn worktrees_on_host(&self) -> Vec<PathBuf> {
        let pattern =
            self.host.on_disk("home/.local/state/superterm/worktrees/project-*/handoff-*");
        glob::glob(pattern.to_str().unwrap()).unwrap().flatten().collect()
    }

    #[track_caller]
    pub fn expect_no_worktree_on_host(&self) {
        eventually(|| {
            let left = self.worktrees_on_host();
            if left.is_empty() { Ok(()) } else { Err(format!("{left:?} to go")) }
        })
    }

    pub fn hosts_project(&self) -> String {
        self.host.project().display().to_string()
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        // Or a follower would start the host's session again.
        self.sshd.cut();
        self.host.command(BINARY).args(["session", "kill-all"]).output().ok();
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_project_from_here_is_worked_on_and_checked_there_and_lands_here() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    bench.sh("head -c 3000000 /dev/urandom >history && git add . && git commit -qm More && \
         echo draft >draft && echo key >key.log && head -c 2000000 /dev/urandom >bulky");
    let work =
        format!("{GREET}; pwd > place; cat draft draft key.log > seen; wc -c < bulky > size");
    let id = &machines.new_handoff(&work, CHECK, &[]);
    let shown = machines.show(id);
    let facts = ["host", "check", "stale"].map(|field| &shown[field]);
    assert_eq!(facts, [&json!("box"), &json!("passed"), &json!(false)], "{shown}");
    let diff = bench.run(&["handoff", "diff", id]);
    assert!(diff.contains(&format!("+{}/", host.home().display())), "{diff}");
    assert!(diff.contains("+draft\n") && diff.contains("+2000000"), "{diff}");
    assert!(!diff.contains("+key") && !diff.contains("bulky"), "{diff}");

    let stored = || -> u64 {
        let size = "du -sk ~/.local/state/superterm/hosted/*.git/objects | cut -f1";
        host.sh(size).parse().unwrap()
    };
    let before = stored();
    let other = &machines.new_handoff("echo hello again > greeting", CHECK, &[]);
    assert!(stored() - before < 1000, "the history was sent again");

    bench.write("project/veto", "");
    machines.expect(id, "stale", true);
    assert!(bench.fail(&["handoff", "accept", id]).contains("--force"));
    assert_eq!(bench.read("project/greeting"), "hi\n");
    bench.sh("mv veto harmless");
    bench.run(&["handoff", "accept", id, "--commit"]);
    assert_eq!(bench.sh("git show --name-only --format="), "greeting\nplace\nseen\nsize");

    bench.run(&["handoff", "update", other]);
    machines.expect(other, "check", "passed");
    bench.run(&["handoff", "accept", other]);
    assert_eq!(bench.read("project/greeting"), "hello again\nhello\n");
    machines.expect_no_worktree_on_host();
    assert_eq!(host.sh("git status --porcelain"), "");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn work_that_was_stopped_on_a_host_is_checked_there_before_it_lands() {
    let machines = Machines::plain();
    let bench = &machines.bench;
    let stopped = |work: &str| {
        let id = machines.new_handoff(&format!("{work}; sleep 99"), CHECK, &["--no-wait"]);
        until("the work", || {
            let mut worktrees = machines.worktrees_on_host().into_iter();
            worktrees.any(|it| it.join(format!("begun-{id}")).exists())
        });
        bench.run(&["handoff", "stop", &id]);
        bench.fail(&["handoff", "wait", &id]);
        id
    };
    let (good, bad) = (&stopped(&format!("{GREET}; touch begun-1")), &stopped("touch begun-2"));
    bench.write("project/veto", "");
    let refusal = bench.fail(&["handoff", "accept", good]);
    assert!(refusal.contains("fails its check"), "{refusal}");
    assert_eq!(bench.read("project/greeting"), "hi\n");
    let said = bench.run(&["handoff", "accept", bad]);
    assert!(said.contains("does not pass, with your changes or without"), "{said}");
    bench.sh("rm veto");
    let said = bench.run(&["handoff", "accept", good]);
    assert!(said.contains("the result passed its check"), "{said}");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn work_on_the_hosts_own_project_is_reworked_accepted_and_undone_there() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    let project = ["--cwd", &machines.hosts_project()];
    let goal = ["handoff", "new", "Greet", "--criteria", "c", "--agent", "executor"];
    let missing = bench.fail(&[&goal[..], &["--host", "box", "--cwd", "/nowhere"]].concat());
    assert!(missing.contains("/nowhere"), "{missing}");

    let id = &machines.new_handoff("echo bye > greeting", "true", &project);
    bench.output(&["handoff", "check", id, "--command", CHECK], b"");
    machines.expect(id, "check", "failed");
    bench.run(&["handoff", "rework", id, &format!("RUN {GREET} END")]);
    assert!(bench.run(&["handoff", "diff", id]).contains("-hi\n+hello"));
    host.write("project/veto", "");
    machines.expect(id, "stale", true);
    assert!(bench.fail(&["handoff", "accept", id]).contains("--force"));
    host.sh("rm veto");

    bench.run(&["handoff", "accept", id]);
    assert_eq!(machines.show(id)["acceptance"], "accepted");
    assert_eq!(host.read("project/greeting"), "hello\n");
    bench.run(&["handoff", "undo", id]);
    assert_eq!(host.read("project/greeting"), "hi\n");
    bench.run(&["handoff", "accept", id, "--commit"]);
    assert_eq!(machines.show(id)["commit"], host.sh("git rev-parse HEAD"));

    let spare = &machines.new_handoff("touch spare", CHECK, &project);
    assert!(bench.fail(&["handoff", "discard", spare]).contains("--force"));
    bench.run(&["handoff", "discard", spare, "--force"]);
    assert_eq!(machines.show(spare)["acceptance"], "discarded");
    machines.expect_no_worktree_on_host();
    assert_eq!(bench.sh("git status --porcelain; git log --format=%s"), "Start");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_pane_gets_a_worktree_on_a_host_whose_work_is_checked_and_accepted() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    let place = ["--host", "box", "--cwd", &machines.hosts_project(), "--worktree", "side"];
    let pane = bench.run(&[&["pane", "new", "--tab"], &place[..]].concat());
    bench.see(&pane, PROMPT);
    assert!(!bench.fail(&["worktree", "check", "box:side", "--command", CHECK]).is_empty());
    bench.enter(&pane, &format!("{GREET}; echo done $((6*7))"));
    bench.see(&pane, "done 42");
    assert_eq!(host.read("project/greeting"), "hi\n");
    assert_eq!(bench.json(&["worktree", "list", "--host", "box"])[0]["name"], "side");
    assert!(bench.json(&["worktree", "list"]).is_empty());
    bench.run(&["worktree", "check", "box:side", "--command", CHECK]);
    bench.run(&["worktree", "accept", "box:side"]);
    assert_eq!(host.read("project/greeting"), "hello\n");

    assert!(bench.fail(&["worktree", "remove", "box:side"]).contains(&format!("pane {pane}")));
    bench.run(&["worktree", "remove", "box:side", "--force"]);
    assert_eq!(
        (bench.panes().len(), bench.json(&["worktree", "list", "--host", "box"])),
        (1, vec![])
    );
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn by_keys_a_worktree_on_a_host_is_made_checked_published_accepted_and_removed() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    host.sh("git init -q --bare ~/origin && git remote add origin ~/origin");
    let pushed = || host.sh("git -C ~/origin branch");
    let screen = bench.attach();
    let project = machines.hosts_project();
    bench.see(&bench.run(&["pane", "new", "--tab", "--host", "box", "--cwd", &project]), PROMPT);
    screen.palette("worktree new");
    screen.see("A copy of box:");
    // The last of the agents is the shell.
    screen.send("side\t\x1b[D\r");
    until("the pane", || bench.panes().iter().any(|it| it["cwd"].to_string().ends_with("/side\"")));
    host.sh(&format!(
        "cd ~/.local/state/superterm/worktrees/*/side && {GREET} && git commit -qam Hi"
    ));

    screen.prefix("v");
    screen.see("+hello");
    screen.send("t");
    screen.see("Check it on box");
    screen.enter(CHECK);
    screen.see("The check passed");
    screen.send("P");
    screen.see("Publish from box?");
    assert_eq!(pushed(), "");
    screen.send("y");
    screen.see("Pushed side");
    assert_eq!(pushed(), "side");
    screen.send("a");
    screen.see("Merge 1 file into box:");
    screen.send("y");
    screen.lose("+hello");
    until("the accept", || host.read("project/greeting") == "hello\n");
    screen.send("x");
    screen.see("Remove this worktree");
    screen.send("y");
    until("the removal", || bench.json(&["worktree", "list", "--host", "box"]).is_empty());
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn what_is_installed_in_the_kept_checkout_reaches_later_work() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    bench.sh("echo node_modules >>.gitignore && echo {} >package.json");
    let check = "test -e node_modules/left/index.js";
    assert_ne!(machines.show(&machines.new_handoff(GREET, check, &[]))["check"], "passed");
    host.sh("cd ~/.local/state/superterm/hosted/*/project && mkdir -p node_modules/left && \
         touch node_modules/left/index.js");
    let id = &machines.new_handoff(GREET, check, &[]);
    assert_eq!(machines.show(id)["check"], "passed");
    assert!(!bench.run(&["handoff", "diff", id]).contains("index.js"));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_race_in_the_hosts_project_is_updated_published_and_cleared_away_there() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    host.sh("git init -q --bare ~/origin && git remote add origin ~/origin");
    let options = ["--agent", "executor", "--cwd", &machines.hosts_project()];
    assert_eq!(machines.new_handoff(GREET, CHECK, &options), "1\n2");
    host.sh("echo bye >greeting && git commit -qam Bye");
    assert!(bench.run(&["handoff", "update", "1"]).contains("passed"));
    bench.run(&["handoff", "publish", "1", "--branch", "greet"]);
    assert_eq!(host.sh("git -C ~/origin show greet:greeting"), "hello\nbye");
    until("a trace of it", || machines.show("1")["published"].to_string().contains("Pushed greet"));

    bench.run(&["handoff", "keep", "1", "--force"]);
    until("the rival's worktree to go", || machines.worktrees_on_host().len() == 1);
    assert_eq!(machines.show("2")["acceptance"], "discarded");
    assert!(bench.run(&["handoff", "diff", "2"]).contains("+hello"));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn the_hosts_default_executor_is_answered_and_replied_to_in_the_inbox() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    // An executor asks only where nothing confines it.
    host.sh("echo 'export SUPERTERM_CONFINEMENT=none' >>~/.bash_profile");
    host.script("asker", include_str!("asking-agent"));
    let settings =
        "default_route = 'asker'\n[agents.asker]\ncommand = ['asker']\nacp = ['asker']\n";
    host.write("home/.config/superterm/config.toml", settings);
    let new = ["handoff", "new", "Greet", "--criteria", "It greets", "--no-wait", "--host", "box"];
    assert!(bench.fail(&[&new[..], &["--host", "local"]].concat()).contains("--agent"));
    let id = &bench.run(&new);
    let item = |kind: &str| {
        eventually(|| {
            let found = bench.json(&["inbox"]).into_iter().find(|item| item["kind"] == kind);
            let found = found.map(|item| item["id"].as_str().unwrap().to_owned());
            found.ok_or_else(|| machines.show(id).to_string())
        })
    };

    let request = item("approval");
    assert_eq!(machines.show(id)["asks"], "run touch allowed");
    assert!(bench.fail(&["inbox", "read", &request]).contains("waits for an answer"));
    bench.run(&["inbox", "answer", &request, "deny"]);
    let review = item("review");
    assert_eq!(bench.run(&["handoff", "diff", id]), "");

    bench.run(&["inbox", "reply", &review, "Try again"]);
    item("approval");
    bench.run(&["handoff", "answer", id, "allow"]);
    bench.run(&["handoff", "wait", id]);
    assert!(bench.run(&["handoff", "diff", id]).contains("allowed"));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn by_keys_a_remote_pane_hands_off_work_in_its_own_project() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    let settings = bench.read(bench.config_file());
    bench.configure(&format!(
        "default_route = 'executor'\n{settings}{}",
        host.read("home/.config/superterm/config.toml")
    ));
    let screen = bench.attach();
    let project = machines.hosts_project();
    let pane = bench.run(&["pane", "new", "--tab", "--host", "box", "--cwd", &project]);
    bench.see(&pane, PROMPT);
    screen.palette("handoff form");
    screen.see("box:");
    screen.send(format!("RUN {GREET} END\tIt greets\t"));
    screen.enter(CHECK);
    screen.see("passed");
    screen.send("2");
    screen.see("+hello");
    screen.send("a");
    screen.see("Merge 1 file");
    screen.send("y");
    screen.see("accepted");
    assert_eq!(host.read("project/greeting"), "hello\n");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn a_race_mixes_machines_and_is_confined_on_each() {
    let machines = Machines::new(Sandbox::new().with_agents());
    let Machines { bench, host, .. } = &machines;
    bench.write("home/.ssh/id_ed25519", "the-key");
    host.write("home/.ssh/id_ed25519", "the-key");
    let probe = "cat ~/.ssh/id_ed25519; touch ~/escaped";
    let work = format!("{GREET}; echo $HOME >> greeting; ({probe}) >> greeting 2>/dev/null");
    bench.model().answer_with(move |request| {
        let is_first_step = request.results().is_empty() && !request.tools().is_empty();
        is_first_step.then(|| Answer::shell(request, &work))
    });
    let check = format!("{probe}; {CHECK}");
    let new = ["handoff", "new", "Greet", "--criteria", "It greets", "--check", &check];
    let entrants = [("claude", "box"), ("codex", "box-ssh"), ("kimi", "box"), ("pi", "local")];
    let options = entrants.map(|(agent, host)| ["--agent", agent, "--host", host]).concat();
    assert_eq!(bench.run(&[&new[..], &options].concat()), "1\n2\n3\n4");

    for (id, home) in [("1", host), ("2", host), ("3", host), ("4", bench)] {
        let (shown, diff) = (machines.show(id), bench.run(&["handoff", "diff", id]));
        assert_eq!(shown["check"], "passed", "{shown}");
        assert!(diff.ends_with(&format!("+hello\n+{}", home.home().display())), "{diff}");
        assert!(!shown.to_string().contains("the-key") && !home.on_disk("home/escaped").exists());
    }
    let standings = bench.json(&["handoff", "compare", "1"]);
    assert!(standings.iter().all(|it| it["files"] == 1 && it["seconds"].as_f64() > Some(0.0)));
    bench.run(&["handoff", "accept", "2"]);
    bench.run(&["handoff", "keep", "2", "--force"]);
    assert_eq!(bench.read("project/greeting"), format!("hello\n{}\n", host.home().display()));
    machines.expect_no_worktree_on_host();
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_hand_off_that_is_cut_at_every_step_is_done_once() {
    let machines = Machines::plain();
    let Machines { bench, sshd, host } = &machines;
    host.script("git", &HOLD.replace("REAL", "/usr/bin/git"));
    let gate = |name| format!("touch at-{name}.log; until [ -e {name}.log ]; do sleep 0.05; done");
    let work = format!("{}; echo once >> count; {GREET}", gate("work"));
    // The check also runs before the work, to see whether it can.
    let check = format!("{CHECK} || exit; {}", gate("check"));
    let cut = || {
        sshd.cut();
        until("the loss", || bench.run(&["handoff", "list"]).contains("waiting for its host"));
    };
    let cut_at = |step: &str, next: &str| {
        until(step, || host.on_disk(format!("home/reached {step}")).exists());
        cut();
        host.write("home/step", next);
        sshd.mend();
    };
    let reach = |name: &str| {
        eventually(|| {
            let mut all = machines.worktrees_on_host().into_iter();
            let found = all.find(|it| it.join(format!("at-{name}.log")).exists());
            found.ok_or_else(|| machines.show("1").to_string())
        })
    };

    host.write("home/step", "init -q --bare");
    let id = &machines.new_handoff(&work, &check, &["--no-wait"]);
    cut_at("init -q --bare", "index-pack");
    cut_at("index-pack", "worktree add");
    cut_at("worktree add", "--stdout");

    // The work and the check go on with the link down and no server here.
    let there = reach("work");
    cut();
    bench.kill_server(Signal::KILL);
    fs::write(there.join("work.log"), "").unwrap();
    reach("check");
    bench.run(&["pane", "new"]);
    sshd.mend();
    machines.expect(id, "check", "running");
    fs::write(there.join("check.log"), "").unwrap();
    cut_at("--stdout", "");

    bench.run(&["handoff", "wait", id]);
    let shown = machines.show(id);
    assert_eq!(shown["attempts"].as_array().unwrap().len(), 1, "{shown}");
    bench.run(&["handoff", "accept", id]);
    assert_eq!(bench.read("project/count"), "once\n");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn an_accept_on_the_host_that_loses_its_link_is_done_once_and_heard_of_later() {
    let machines = Machines::plain();
    let Machines { bench, sshd, host } = &machines;
    let id = &machines.new_handoff(GREET, CHECK, &["--cwd", &machines.hosts_project()]);
    let wait = "#!/bin/sh\ntouch ~/reached; until [ -e ~/go ]; do sleep 0.05; done\n";
    let hook = host.script("pre-commit", wait);
    fs::rename(host.on_disk(hook), host.on_disk("project/.git/hooks/pre-commit")).unwrap();
    std::thread::scope(|scope| {
        let accept = scope.spawn(|| bench.fail(&["handoff", "accept", id, "--commit"]));
        until("the hook", || host.on_disk("home/reached").exists());
        sshd.cut();
        assert!(accept.join().unwrap().contains("once the host answers"));
    });
    host.write("home/go", "");
    until("the commit", || host.sh("git rev-list --count HEAD") == "2");
    sshd.mend();
    machines.expect(id, "acceptance", "accepted");
    assert_eq!(host.sh("git status --porcelain; git rev-list --count HEAD"), "2");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_host_without_this_version_gets_a_copy_or_is_told_what_to_install() {
    let machines = Machines::plain();
    let Machines { bench, host, .. } = &machines;
    fs::remove_file(host.on_disk("bin/superterm")).unwrap();
    host.script("superterm", "#!/bin/sh\necho 0.1.0 1\n");
    let other_kind = host.script("uname", "#!/bin/sh\necho Linux riscv64\n");
    let list = ["worktree", "list", "--host", "box-ssh"];
    let why = bench.fail(&list);
    assert!(why.contains("riscv64") && why.contains("install superterm"), "{why}");

    fs::remove_file(host.on_disk(other_kind)).unwrap();
    bench.run(&list);
    assert_eq!(machines.show(&machines.new_handoff(GREET, CHECK, &[]))["check"], "passed");
    let copies = host.sh("cd ~/.local/state/superterm/hosted/.programs && stat -c '%a %n' */*");
    assert!(copies.starts_with("700 ") && copies.lines().count() == 1, "{copies}");
}
