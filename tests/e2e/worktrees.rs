//! Panes in worktrees of their own, and the removal of worktrees.

use std::path::PathBuf;

use crate::support::{PROMPT, Workbench, is_running, until};

#[track_caller]
pub fn git(bench: &Workbench, args: &[&str]) -> String {
    let output = bench.command("git").args(args).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// Makes the project a repository with `greeting.txt` committed.
pub fn in_git(bench: Workbench) -> Workbench {
    bench.write("home/.gitconfig", "[user]\nname = test\nemail = test@localhost\n");
    bench.write("project/greeting.txt", "one\ntwo\nthree\n");
    bench.write("project/.gitignore", "*.log\n.env\n");
    git(&bench, &["init", "-q", "-b", "main"]);
    git(&bench, &["add", "."]);
    git(&bench, &["commit", "-qm", "Start"]);
    bench
}

#[track_caller]
pub fn only_worktree(bench: &Workbench) -> PathBuf {
    let all = bench.json(&["worktree", "list"]);
    assert_eq!(all.len(), 1, "{all:?}");
    all[0]["path"].as_str().unwrap().into()
}

#[test]
fn a_pane_starts_in_a_prepared_copy_of_what_the_user_sees() {
    let bench = in_git(Workbench::new());
    let project = bench.project().display().to_string();
    bench.configure(&format!(
        "[worktree]\ncopy = ['.env']\nsetup = 'false'\n\
         [worktree.projects.'{project}']\nsetup = 'echo set-up >> setup.log'"
    ));
    bench.write("project/sub/draft", "draft\n");
    bench.write("project/.env", "secret\n");
    let script = "cat draft ../.env ../setup.log; git branch --show-current; exec sleep 99";
    let new = ["pane", "new", "--worktree", "fix", "--cwd", "sub", "--", "sh", "-c", script];
    for _ in 0..2 {
        bench.see(&bench.run(&new), "draft\nsecret\nset-up\nsuperterm/fix");
    }
    assert!(only_worktree(&bench).starts_with(bench.home()));
    assert_eq!(git(&bench, &["status", "--porcelain"]), "?? sub/");
    assert!(bench.fail(&["pane", "new", "--worktree", "../up"]).contains("cannot name a worktree"));
    let outside = ["pane", "new", "--worktree", "x", "--cwd", "../home"];
    assert!(bench.fail(&outside).contains("needs git"));
}

#[test]
fn closing_deletes_nothing_and_removal_lists_the_loss_and_stops_the_panes() {
    let bench = in_git(Workbench::new());
    let first = bench.run(&["pane", "new", "--worktree", "fix"]);
    bench.enter(&first, "touch a b c.log; git add a; git commit -qm Half; echo made-$?");
    bench.see(&first, "made-0");
    bench.run(&["pane", "close", &first]);
    let busy = "while :; do mkdir -p t.log; : > t.log/x$$; sleep 0.01; done";
    let pane = bench.run(&["pane", "new", "--worktree", "fix", "--", "sh", "-c", busy]);
    let (pid, path) = (bench.pane(&pane)["pid"].as_u64().unwrap() as u32, only_worktree(&bench));

    let refusal = bench.fail(&["worktree", "remove", "fix"]);
    for part in ["--force", "  c.log", "  b\n", "  Half", &format!("  {pane} sh")] {
        assert!(refusal.contains(part), "{part:?} in {refusal}");
    }
    assert!(is_running(pid));
    assert!(bench.run(&["worktree", "remove", "fix", "--force"]).contains("superterm/fix"));
    assert!(!is_running(pid) && !path.exists());
    assert!(git(&bench, &["ls-tree", "--name-only", "superterm/fix"]).contains("a\nb\n"));
    assert_eq!(bench.run(&["worktree", "list"]), "");

    bench.run(&["pane", "new", "--worktree", "idle", "--", "true"]);
    until("the pane's end", || bench.panes().len() == 1);
    assert_eq!(bench.run(&["worktree", "remove", "idle"]), "Removed worktree idle");
}

#[test]
fn by_keys_from_the_launcher_to_accepting_and_removing() {
    let bench = in_git(Workbench::new());
    let screen = bench.attach();
    screen.prefix("a");
    screen.enter("In a worktree");
    screen.see("Name");
    screen.enter("fix login");
    screen.see("superterm/fix-login");
    bench.see("2", PROMPT);
    screen.enter("echo four >> greeting.txt; echo made-$?");
    screen.see("made-0");
    screen.prefix("W");
    screen.see("pane 2");
    screen.send("\r");
    screen.see("+four");
    screen.send("a");
    screen.see("Merge 1 file");
    screen.send("y");
    screen.see("Nothing has changed");
    assert!(bench.read("project/greeting.txt").ends_with("four\n"));
    screen.send("x");
    screen.see("Panes that will be closed");
    screen.send("y");
    screen.see("Removed worktree fix-login");
    assert_eq!(git(&bench, &["branch", "--format=%(refname:short)"]), "main");
    assert_eq!(bench.panes().len(), 1);
}
