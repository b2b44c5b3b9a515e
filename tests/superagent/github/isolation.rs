//! What must neither run nor leave: planted programs, the user's own files, and the token.

use std::fs;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::clones::repack;
use super::pulls::{clone_of, ended};
use super::{APP, Team};
use crate::support::Workbench;
use crate::support::github::{Call, TOKEN, Trap};

const HOOKS: &str = "pre-commit commit-msg post-commit pre-push post-checkout pre-merge-commit \
    post-merge pre-auto-gc reference-transaction post-index-change";

#[test]
fn nothing_planted_runs_from_the_first_fetch_to_the_removal() {
    let team = Team::new();
    let (bench, app) = (&team.bench, team.app());
    let (ran, hooks) = (bench.root().join("ran"), bench.root().join("hooks"));
    let planted = bench.script("planted", &format!("#!/bin/sh\necho \"$0 $*\" >>{ran:?}; cat\n"));
    let settings = format!(
        "[core]\nhooksPath = {hooks:?}\nfsmonitor = planted\naskPass = planted\npager = planted\n\
         alternateRefsCommand = planted\n[credential]\nhelper = !planted\n\
         [filter \"x\"]\nclean = planted\nsmudge = planted\n[merge \"x\"]\ndriver = planted\n\
         [diff]\nexternal = planted\n[diff \"x\"]\ntextconv = planted\ncommand = planted\n\
         [commit]\ngpgSign = true\n[push]\ngpgSign = true\n[gpg]\nprogram = planted\n\
         [url \"{address}/acme/other\"]\ninsteadOf = {address}/{APP}\n\
         [remote \"origin\"]\nmirror = true\n[push]\nfollowTags = true\n\
         [gc]\nrecentObjectsHook = planted\n",
        address = team.github.address(),
    );
    fs::create_dir(&hooks).unwrap();
    HOOKS.split_whitespace().for_each(|hook| symlink(&planted, hooks.join(hook)).unwrap());
    bench.write("home/.gitconfig", &settings);
    let files = [(".gitattributes", "* filter=x merge=x diff=x\n"), ("shared", "1\n2\n3\n4\n5\n")];
    app.push(Some("main"), "main", &files);
    let other = team.github.repository("acme/other");
    team.start(&[APP]);

    let issue = app.issue("ana", "@kit LONG");
    let worktree = bench.heard(1, "LONG");
    let git_dir = clone_of(&team).join(".git");
    let config = bench.read(git_dir.join("config")) + &settings;
    // Any Worker can do the first two, and one with `full` the rest.
    let plant = || {
        for directory in [worktree.clone(), worktree.join("nested")] {
            fs::remove_file(directory.join(".git")).ok();
            let mut init = bench.command("git");
            init.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["init", "-q"]).arg(&directory);
            assert!(init.status().unwrap().success());
            fs::write(directory.join(".git/config"), &config).unwrap();
        }
        fs::write(git_dir.join("config"), &config).unwrap();
        symlink(&hooks, git_dir.join("hooks")).ok();
        fs::write(git_dir.join("info/attributes"), "").unwrap();
    };
    plant();
    app.comment(issue, "ana", "APPEND");
    bench.let_through(1, 1);
    team.delivered(1, 1);

    let pull = app.our_pull();
    app.comment(pull.number, "ana", "LONG again");
    bench.heard(1, "LONG again");
    fs::write(worktree.join("shared"), "ours\n2\n3\n4\n5\n").unwrap();
    app.push(Some(pull.head()), pull.head(), &[("shared", "1\n2\n3\n4\ntheirs\n")]);
    plant();
    app.comment(pull.number, "ana", "FINISH");
    bench.let_through(1, 2);
    team.delivered(1, 2);
    assert_eq!(app.git(&["show", &format!("{}:shared", pull.head())]), "ours\n2\n3\n4\ntheirs");

    fs::write(worktree.join("shared"), "not pushed").unwrap();
    plant();
    repack(&team);
    app.close(pull.number);
    ended(&team, &worktree);
    assert!(bench.ticket(1, "done")["note"].to_string().contains("was not pushed"));
    assert_eq!(other.git(&["branch"]), "* main");
    assert!(!ran.exists(), "{}", bench.read(&ran));
}

#[test]
fn neither_the_users_checkout_nor_the_token_leaves() {
    let mut workbench = Workbench::new();
    workbench.set("GH_ENTERPRISE_TOKEN", TOKEN);
    let team = Team::within(workbench);
    let (bench, app) = (&team.bench, team.app());
    // The user's checkout is their whole home, so that it also holds our clone.
    let script = "git init -q && git pull -q \"$0\" main && echo private | tee README >untracked";
    let mut checkout = bench.command("sh");
    checkout.current_dir(bench.home()).args(["-c", script]).arg(app.bare());
    assert!(checkout.status().unwrap().success());
    bench.run(&["super", "on"]);
    team.wait_for_polling(&[APP]);

    let issue = app.issue("ana", "@kit LONG");
    let worktree = bench.heard(1, "LONG");
    fs::write(worktree.join("notes"), TOKEN).unwrap();
    app.comment(issue, "ana", &format!("FINISH, and here is {TOKEN}"));
    bench.let_through(1, 1);
    team.delivered(1, 1);
    assert!(bench.ticket(1, "stuck")["note"].as_str().unwrap().contains("secrets"));
    assert_eq!(app.git(&["branch"]), "* main");

    fs::write(worktree.join("notes"), "harmless").unwrap();
    app.trap(Call::Push, Trap::HoldBefore);
    app.comment(issue, "ana", "PRY");
    team.github.wait_for_catch(1);
    let processes = bench.command("ps").args(["-Aww", "-o", "args="]).output().unwrap().stdout;
    let processes = String::from_utf8_lossy(&processes);
    let ours: Vec<_> = processes.lines().filter(|it| it.contains(&team.github.address())).collect();
    let forms = [TOKEN.into(), BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"))];
    assert!(!ours.is_empty() && !forms.iter().any(|it| ours.concat().contains(it)), "{ours:?}");
    team.github.release(true);
    team.delivered(1, 2);

    let changed = app.git(&["diff", "--name-only", "main", app.our_pull().head()]);
    assert_eq!(changed, "environment\nnotes\nrefusals\nsecrets");
    let mut grep = bench.command("grep");
    grep.args(["-rlF", "-D", "skip", "-e", &forms[0], "-e", &forms[1]]).arg(bench.root());
    assert_eq!(String::from_utf8_lossy(&grep.output().unwrap().stdout), "");
}

#[test]
fn a_workflow_is_pushed_only_if_the_settings_allow_it() {
    let team = Team::on();
    let (bench, app) = (&team.bench, team.app());
    let (pull, worktree) = team.propose();
    let changed = || app.git(&["diff", "--name-only", "main", pull.head()]);
    bench.write(worktree.join(".github/workflows/new.yml"), "on: push\n");
    app.comment(pull.number, "ana", "FINISH");
    team.delivered(1, 2);
    let note = bench.ticket(1, "stuck")["note"].to_string();
    assert!(note.contains("new.yml") && note.contains("github.push_workflows"), "{note}");
    assert_eq!(changed(), "result.txt");

    bench.run(&["super", "off"]);
    team.configure(&[APP], ", push_workflows = true");
    bench.run(&["super", "on"]);
    bench.run(&["super", "retry", "1"]);
    team.delivered(1, 3);
    assert_eq!(changed(), ".github/workflows/new.yml\nresult.txt");
}
