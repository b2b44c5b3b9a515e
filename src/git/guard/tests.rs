use std::process::Command;

use super::*;
use crate::git::testing::{Project, git, read};

/// What the user does next. Some of it fails, depending on the case.
const USERS_COMMANDS: &str = "git status; git st; git commit --allow-empty -m next; git push; \
    git rebase --continue; for it in ../other lib inner a/b/c; do (cd $it && git status); done; true";

struct Scene {
    project: Project,
    state: PathBuf,
}

impl Scene {
    fn new(setup: &str) -> Self {
        let project = Project::new(&[("a.txt", "a\n")]);
        let scene = Self { state: project.outside.join("state"), project };
        scene.sh("printf '#!/bin/sh\\ntouch %s/ran\\n' \"$HOME\" > $EVIL; chmod +x $EVIL");
        scene.sh(setup);
        scene
    }

    /// `$EVIL` is a program that leaves a mark.
    #[track_caller]
    fn sh(&self, script: &str) {
        let home = &self.project.outside;
        let settings = "[user]\nname=t\nemail=t@localhost\n[protocol \"file\"]\nallow=always\n";
        fs::write(home.join(".gitconfig"), settings).unwrap();
        let output =
            (Command::new("sh").args(["-ec", script]).current_dir(&self.project.root).env_clear())
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
                .envs([("HOME", home), ("EVIL", &home.join("evil"))])
                .env("GIT_EDITOR", "true")
                .output()
                .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn guard(&self) -> Guard {
        Guard::take(&self.project.root, &[], &self.state).unwrap()
    }

    fn user_runs_it(&self) -> bool {
        self.sh(&format!("set +e; {USERS_COMMANDS}"));
        self.project.outside.join("ran").exists()
    }
}

#[test]
fn the_users_hook_stays_in_a_folder_that_the_run_cannot_write() {
    let scene = Scene::new("mkdir -p .git/hooks");
    let mut guard = scene.guard();
    guard.spare_protected_folders();
    scene.sh("cp $EVIL .git/hooks/pre-commit; git config alias.st '!true'");
    let undone: Vec<_> = guard.finish().into_iter().map(|undone| undone.path).collect();
    assert_eq!(undone, [scene.project.root.join(".git/config")]);
    assert!(scene.user_runs_it());
}

const SUBMODULE: &str = "git init -q ../up; git -C ../up commit -q --allow-empty -m up; \
    git submodule add -q --name deep/lib ../up lib; git commit -qm lib";
const NESTED: &str = "git init -q a/b/c; git -C a/b/c commit -q --allow-empty -m c; git add a/b/c; \
    git -C a/b/c config core.fsmonitor $EVIL";
const HUSKY: &str = "mkdir -p .husky/_; git config core.hooksPath .husky/_; echo true > .husky/pre-commit; \
    printf '#!/bin/sh\\n. .husky/_/h\\n' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit; \
    echo 'sh .husky/pre-commit' > .husky/_/h";

/// Each is what was there, and what the run does. It is tried without a guard too, where it must work.
fn assert_undone(plants: &[(&str, &str)]) {
    for (setup, plant) in plants {
        let unguarded = Scene::new(setup);
        unguarded.sh(plant);
        assert!(unguarded.user_runs_it(), "git does not run this: {plant}");

        let scene = Scene::new(setup);
        let mut guard = scene.guard();
        scene.sh(plant);
        let undone = guard.undo();
        assert!(!undone.is_empty(), "{plant}");
        for undone in undone {
            assert!(undone.kept.unwrap().symlink_metadata().is_ok(), "{plant}");
        }
        assert!(guard.finish().is_empty(), "{plant}");
        assert!(!scene.user_runs_it(), "{plant}");
        assert_eq!(git(&scene.project.root, &["show", "main:a.txt"]), "a", "{plant}");
    }
}

#[test]
fn planted_hooks_are_undone() {
    assert_undone(&[
        ("", "cp $EVIL .git/hooks/pre-commit; chmod 111 .git/hooks"),
        (
            "cp $EVIL .git/hooks/pre-commit; chmod -x .git/hooks/pre-commit",
            "chmod +x .git/hooks/pre-commit",
        ),
        ("", "mkdir h; cp $EVIL h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks"),
        (
            "echo '#!/bin/sh' > h; chmod +x h; ln -s ../../h .git/hooks/pre-commit",
            "echo $EVIL >> h",
        ),
        ("git config core.hooksPath tools", "mkdir tools; cp $EVIL tools/pre-commit"),
        (HUSKY, "echo $EVIL >> .husky/_/h"),
        (HUSKY, "echo $EVIL >> .husky/pre-commit"),
    ]);
}

#[test]
fn planted_settings_are_undone() {
    assert_undone(&[
        ("", "git config core.fsmonitor $EVIL"),
        ("", "git config alias.st \"!$EVIL\""),
        ("", "git config alias.st \"-c core.fsmonitor=$EVIL status\""),
        ("", "git config -f more core.fsmonitor $EVIL; git config include.path ../more"),
        ("git config include.path ../shared", "git config -f shared core.fsmonitor $EVIL"),
        (
            "",
            "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $EVIL",
        ),
        ("", "mv .git/config c; git config -f c core.fsmonitor $EVIL; ln -s ../c .git/config"),
        (
            "",
            "git init -q --bare .git/z; git remote add origin .git/z; git push -qu origin main; cp $EVIL .git/z/hooks/update",
        ),
    ]);
}

#[test]
fn planted_repositories_and_rebase_steps_are_undone() {
    let stopped =
        "git commit -q --allow-empty -m b; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD~";
    assert_undone(&[
        (
            "",
            "cp -r .git .c; git config -f .c/config core.fsmonitor $EVIL; echo ../.c > .git/commondir",
        ),
        (
            "",
            "mv .git .old; cp -r .old .new; echo gitdir: .new > .git; git config core.fsmonitor $EVIL",
        ),
        ("", "cp -r .git new; rm -rf .git; mv new .git; git config core.fsmonitor $EVIL"),
        (SUBMODULE, "git -C lib config core.fsmonitor $EVIL"),
        (SUBMODULE, "rm lib/.git; cp -r ../up/.git lib; git -C lib config core.fsmonitor $EVIL"),
        (
            "git worktree add -q ../other; git config extensions.worktreeConfig true",
            "git -C ../other config --worktree core.fsmonitor $EVIL",
        ),
        ("", "git init -q inner; git -C inner config core.fsmonitor $EVIL"),
        ("", NESTED),
        ("git update-index --index-version 4", NESTED),
        ("", &format!("{NESTED}; git update-index --split-index")),
        (stopped, "echo \"exec $EVIL\" >> .git/rebase-merge/git-rebase-todo"),
    ]);
}

#[test]
fn a_deep_repository_that_the_index_does_not_list_is_guarded_too() {
    let plant = "git -C a/b/c config core.fsmonitor $EVIL";
    assert_undone(&[("git init -q a/b/c", plant)]);

    let scene = Scene::new("git init -q x/y/mine; git -C x/y/mine config core.pager less");
    let first = scene.guard();
    scene.sh(&format!("git init -q a/b/c; {plant}"));
    // One that begins meanwhile must not keep the plant for the user.
    let second = scene.guard();
    assert_eq!(first.finish().len() + second.finish().len(), 1);
    assert!(!scene.user_runs_it());

    let guard = scene.guard();
    scene.sh("git init -q --bare d/e/f; cp $EVIL d/e/f/hooks/post-update");
    assert_eq!(guard.finish().len(), 1);
    assert_eq!(git(&scene.project.root.join("x/y/mine"), &["config", "core.pager"]), "less");
}

#[test]
fn a_moved_repository_and_a_builds_clones_stay_whole() {
    let own = "git init -q $it; git -C $it config core.pager less; cp $EVIL $it/.git/hooks/update";
    let scene = Scene::new(&format!("for it in lib vendor/lib ../far; do {own}; done"));
    let mut guard = scene.guard();
    scene.sh("mv lib library; mv vendor third; git clone -q --mirror . .build/mirrors/x; \
         git -C .build/mirrors/x remote set-url origin https://example.com/x; \
         git clone -q .build/mirrors/x .build/checkouts/x");
    let undone: Vec<_> = guard.undo().into_iter().chain(guard.finish()).collect();
    assert!(undone.is_empty(), "{undone:?}");

    let guard = scene.guard();
    scene.sh("mv third again; git -C again/lib config core.fsmonitor $EVIL");
    assert_eq!(guard.finish()[0].what, "core.fsmonitor");

    drop(scene.guard());
    scene.sh("mv ../far again/far");
    assert!(Guard::recover(&scene.state).0.is_empty());
}

#[test]
fn ordinary_work_with_git_stays() {
    let scene = Scene::new(
        "git init -q --bare ../remote.git; git config alias.mine '!true'; git config core.hooksPath tools",
    );
    let guard = scene.guard();
    scene.sh(&format!(
        "echo b > b; mkdir tools; echo > tools/update.py; git add .; git commit -qm b; git switch -qc topic; \
         git remote add origin ../remote.git; git push -qu origin topic; \
         git remote add fork git@example.com:a/b.git; git config user.name Me; git config alias.st 'status -s'; \
         git worktree add -q inner; git init -q new; {SUBMODULE}; git gc -q"
    ));
    let undone = guard.finish();
    assert!(undone.is_empty(), "{undone:?}");
    assert_eq!(
        fs::read_dir(scene.state.join(RECORDS)).unwrap().count(),
        1,
        "only the lock is left"
    );
}

#[test]
fn only_the_harmful_settings_go_back_and_the_changed_file_is_kept() {
    let scene = Scene::new("git config core.editor vi");
    let (root, mut guard) = (&scene.project.root, scene.guard());
    let original = read(root, ".git/config");
    assert_eq!(guard.paths(), [root.join(".git/config"), root.join(".git/hooks")]);
    for change in [
        "git config core.editor evil",
        "echo '[oops' >> .git/config",
        "rm .git/config; mkfifo .git/config",
    ] {
        scene.sh(change);
        assert_eq!(guard.undo().len(), 1, "{change}");
        assert_eq!(read(root, ".git/config"), original);
    }
    scene.sh("git config core.editor evil; git config core.pager evil; git config user.name Me");
    let [undone] = &guard.undo()[..] else { panic!("one file was changed") };
    assert_eq!(undone.what, "core.editor, core.pager");
    assert!(fs::read_to_string(undone.kept.as_ref().unwrap()).unwrap().contains("pager = evil"));
    let now = read(root, ".git/config");
    assert!(
        now.contains("editor = vi") && now.contains("name = Me") && !now.contains("evil"),
        "{now}"
    );
}

#[test]
fn what_the_run_cannot_write_is_left_alone() {
    let scene =
        Scene::new("git worktree add -q ../other; mkdir ../mine; echo mine > ../mine/pre-commit");
    let in_worktree = Guard::take(&scene.project.outside.join("other"), &[], &scene.state).unwrap();
    scene.sh("cp $EVIL .git/hooks/pre-push; git config core.pager less");
    assert!(in_worktree.finish().is_empty());

    let guard = scene.guard();
    scene.sh("mv .git/hooks .git/old; ln -s ../../mine .git/hooks");
    assert_eq!(guard.finish().len(), 1);
    assert_eq!(read(&scene.project.outside, "mine/pre-commit"), "mine\n");
}

#[test]
fn a_second_run_and_the_next_server_do_not_take_a_plant_for_the_users() {
    let scene = Scene::new("echo mine > .git/hooks/pre-commit");
    let hook = || read(&scene.project.root, ".git/hooks/pre-commit");
    let first = scene.guard();
    scene.sh("cp $EVIL .git/hooks/pre-commit");
    assert!(Guard::recover(&scene.state).0.is_empty(), "its run lives");
    let second = scene.guard();
    assert!(first.finish().is_empty());
    assert_eq!((second.finish().len(), hook()), (1, "mine\n".into()));

    let mut crashed = scene.guard();
    crashed.is_own = false;
    // A child that another test has forked may hold the lock for a moment, so it is released here.
    crashed.record.as_ref().unwrap().1.unlock().unwrap();
    scene.sh("cp $EVIL .git/hooks/pre-commit");
    assert_eq!((Guard::recover(&scene.state).0.len(), hook()), (1, "mine\n".into()));
    scene.sh("cp $EVIL .git/hooks/pre-commit");
    assert!(Guard::recover(&scene.state).0.is_empty(), "it is recovered only once");
}

#[test]
fn a_session_that_ends_undoes_at_once_and_the_next_reports_it_and_spares_later_changes() {
    let scene = Scene::new("");
    let guard = scene.guard();
    scene.sh("cp $EVIL .git/hooks/pre-commit");
    drop(guard);
    assert!(!scene.user_runs_it());

    let mut left = loop {
        // A child that another test has forked may hold the lock for a moment.
        if let (guard, true) = Guard::recorded(&scene.state).next().unwrap() {
            break guard;
        }
    };
    left.until = left.until.map(|until| until - 3600);
    scene.sh("git config core.editor vi");
    let undone: Vec<_> = left.finish().into_iter().map(|undone| undone.what).collect();
    assert_eq!(undone, ["a hook"]);
}

#[test]
fn a_large_hook_is_put_back_and_its_copy_goes_with_the_last_guard() {
    let scene = Scene::new("head -c 5000000 /dev/urandom > ../hook; chmod +x ../hook");
    scene.sh("cp ../hook .git/hooks/pre-commit");
    let (first, mut second) = (scene.guard(), scene.guard());
    assert!(first.finish().is_empty());
    for plant in ["echo $EVIL >> .git/hooks/pre-commit", "cp $EVIL .git/hooks/pre-commit"] {
        scene.sh(plant);
        assert_eq!(second.undo().len(), 1, "{plant}");
        scene.sh("cmp ../hook .git/hooks/pre-commit; test -x .git/hooks/pre-commit");
    }
    assert!(second.finish().is_empty());
    assert_eq!(fs::read_dir(scene.state.join(RECORDS)).unwrap().count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn after_a_restart_of_the_machine_a_new_hook_is_the_users_but_a_config_is_still_vetted() {
    let scene = Scene::new("");
    let mut crashed = scene.guard();
    crashed.is_own = false;
    let (_, record) = crashed.record.as_ref().unwrap();
    record.set_modified(std::time::UNIX_EPOCH).unwrap();
    record.unlock().unwrap();
    scene.sh("git config core.fsmonitor $EVIL; git config branch.main.merge refs/heads/main");
    scene.sh("cp $EVIL .git/hooks/pre-commit");
    assert_eq!(Guard::recover(&scene.state).0.len(), 1);
    scene.sh("git config branch.main.merge && test -f .git/hooks/pre-commit");
    scene.sh("test -z \"$(git config core.fsmonitor)\"");
    assert_eq!(fs::read_dir(scene.state.join(RECORDS)).unwrap().count(), 1);
}
