use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use super::*;
use crate::git::testing::{Project, commit, files, git, read, write};
use crate::git::{Change, Merge};

pub(super) const TEN: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n";

pub(super) fn store(project: &Project) -> Worktrees {
    Worktrees::new(&project.outside.join("state"))
}

pub(super) fn try_create(project: &Project, from: &Path, name: &str) -> Result<Worktree> {
    store(project).create(from, name, &Default::default())
}

pub(super) fn create(project: &Project) -> Worktree {
    try_create(project, &project.root, "work").unwrap()
}

pub(super) fn accept(worktree: &mut Worktree) -> Merge {
    worktree.land(&order_of(worktree, "work")).unwrap().merge
}

/// As for a hand-off.
pub(super) fn order_of(worktree: &Worktree, subject: &str) -> Order {
    worktree.order(&worktree.offer().unwrap(), Some("Work"), "key".into(), subject.into()).unwrap()
}

impl Worktree {
    /// As for a pane's worktree that has no check.
    pub(super) fn accept_files(&mut self) -> Result<Landed> {
        let offer = self.offer()?;
        if offer.is_empty()? {
            return Ok(Landed { merge: Merge::Done(Vec::new()), aside: Vec::new() });
        }
        self.land(&self.order(&offer, None, self.id.clone(), format!("worktree {}", self.name))?)
    }
}

pub(super) fn names<const N: usize>(names: [&str; N]) -> Vec<PathBuf> {
    names.map(PathBuf::from).into()
}

pub(super) fn chmod(path: PathBuf, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn it_starts_from_what_the_user_sees() {
    let tracked = ["staged", "edited", "gone", "assumed", "skipped"].map(|name| (name, "old"));
    let project = Project::new(&[&tracked[..], &[(".gitignore", "*.log\n.env\n")]].concat());
    let root = &project.root;
    git(root, &["update-index", "--assume-unchanged", "assumed"]);
    git(root, &["update-index", "--skip-worktree", "skipped"]);
    for name in ["staged", "edited", "assumed", "skipped", "src/new", "a.log", "b.log", "src/.env"]
    {
        write(root, name, "new");
    }
    git(root, &["add", "-f", "staged", "b.log"]);
    fs::remove_file(root.join("gone")).unwrap();
    let before = project.index_and_head();

    let settings = crate::config::Preparation { copy: vec![".env".into()], ..Default::default() };
    let mut worktree = store(&project).create(&root.join("src"), "work", &settings).unwrap();
    worktree.prepare(&|_| Ok(())).unwrap();
    let mut expected = files(root);
    expected.remove(Path::new("a.log"));
    assert_eq!(files(&worktree.path), expected);
    assert_eq!(project.index_and_head(), before);
    assert_eq!(worktree.counterpart(&root.join("src")), worktree.path.join("src"));
    assert_eq!(git(&worktree.path, &["log", "--format=%s"]), "Start");
    assert_eq!(worktree.changes().unwrap().diff, Diff::default());
    assert_eq!(worktree.loss().unwrap(), Loss::default());
}

#[test]
fn every_kind_of_change_is_shown_and_accepted() {
    let plain = ["mode", "to-link", "to-dir", "dir/a", "linked/a", "gone"].map(|name| (name, name));
    let project = Project::new(&[&plain[..], &[("moved", TEN), ("private", "a\r\n")]].concat());
    chmod(project.root.join("private"), 0o600);
    let mut worktree = create(&project);
    let path = worktree.path.clone();
    fs::rename(path.join("moved"), path.join("moved here")).unwrap();
    chmod(path.join("mode"), 0o755);
    ["to-link", "to-dir", "gone"].iter().for_each(|it| fs::remove_file(path.join(it)).unwrap());
    ["dir", "linked"].iter().for_each(|it| fs::remove_dir_all(path.join(it)).unwrap());
    symlink("/nowhere", path.join("to-link")).unwrap();
    symlink("to-dir", path.join("linked")).unwrap();
    for name in ["to-dir/a", "dir", "-rf", "a\nb", "\"q\" *", ":(top)x", "中文"] {
        write(&path, name, format!("diff --git {name:?}\n"));
    }
    write(&path, "private", "a\r\nb\r\n");
    write(&path, "image", [0, 159, 146, 150]);
    write(&path, ".gitattributes", "* -diff\n");

    let diff = worktree.changes().unwrap().diff;
    let file = |name: &str| diff.files.iter().find(|it| it.path == Path::new(name)).unwrap();
    assert_eq!(file("moved here").change, Change::RenamedFrom("moved".into()));
    assert_eq!(file("mode").modes, ["100644", "100755"]);
    assert_eq!((file("to-link").counts(), file("gone").counts()), ((1, 1), (0, 1)));
    assert_eq!(file("private").lines, ["@@ -1 +1,2 @@", " a\r", "+b\r"]);
    assert_eq!(file("中文").lines[1], "+diff --git \"中文\"");
    assert!(file("image").binary && !file("a\nb").binary);

    let before = project.index_and_head();
    assert!(matches!(accept(&mut worktree), Merge::Done(_)));
    assert_eq!(files(&project.root), files(&path));
    assert_eq!(project.index_and_head(), before);
    assert_eq!(
        project.root.join("private").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(git(&path, &["status", "--porcelain"]), "");
}

#[test]
fn what_the_user_did_meanwhile_is_kept() {
    let project = Project::new(&[("a", TEN), ("b", &TEN.repeat(2))]);
    write(&project.root, "draft", "first");
    let mut worktree = create(&project);
    write(&worktree.path, "a", TEN.replace("2\n", "two\n"));
    write(&worktree.path, "b", TEN.repeat(2) + "end\n");
    git(&project.root, &["mv", "b", "c"]);
    commit(&project.root, "Rename");
    write(&project.root, "a", TEN.replace("9\n", "nine\n"));
    write(&project.root, "draft", "second");

    assert_eq!(accept(&mut worktree), Merge::Done(names(["a", "c"])));
    assert_eq!(read(&project.root, "a"), TEN.replace("2\n", "two\n").replace("9\n", "nine\n"));
    assert!(read(&project.root, "c").ends_with("end\n"));
    assert_eq!(read(&project.root, "draft"), "second");

    write(&project.root, "a", "rewritten");
    write(&worktree.path, "later", "x");
    assert_eq!(accept(&mut worktree), Merge::Done(names(["later"])));
}

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    let project = Project::new(&[("a", TEN), ("b", "b"), ("fine", "old")]);
    let mut worktree = create(&project);
    for name in ["a", "b", "both", "fine"] {
        write(&worktree.path, name, "theirs");
    }
    write(&project.root, "a", "ours");
    write(&project.root, "both", "ours");
    fs::remove_file(project.root.join("b")).unwrap();
    let before = (files(&project.root), project.index_and_head());
    assert_eq!(accept(&mut worktree), Merge::Conflicts(names(["a", "b", "both"])));
    assert_eq!((files(&project.root), project.index_and_head()), before);
    assert_eq!(worktree.changes().unwrap().diff.files.len(), 4);
}

#[test]
fn ignored_files_are_never_overwritten() {
    let project = Project::new(&[(".gitignore", "key\nbuild\ncache\n")]);
    ["key", "build/out", "cache"].iter().for_each(|name| write(&project.root, name, "mine"));
    let mut worktree = create(&project);
    [".gitignore", "key", "build", "cache/x"].iter().for_each(|it| write(&worktree.path, it, ""));
    let before = files(&project.root);
    assert_eq!(accept(&mut worktree), Merge::Conflicts(names(["build", "cache", "key"])));
    assert_eq!(files(&project.root), before);
}

#[test]
fn a_file_that_the_work_tells_git_to_ignore_is_not_deleted() {
    for commits in [false, true] {
        let project = Project::new(&[("tracked", "1")]);
        [".env", "data/set"].iter().for_each(|name| write(&project.root, name, "mine"));
        let mut worktree = create(&project);
        write(&worktree.path, ".gitignore", ".env\ntracked\n");
        git(&worktree.path, &["rm", "-q", "--cached", "tracked"]);
        git(&worktree.path, &["init", "-q", "data"]);
        assert_eq!(worktree.changes().unwrap().diff.files.len(), 1);
        let merge =
            if commits { accept(&mut worktree) } else { worktree.accept_files().unwrap().merge };
        assert_eq!(merge, Merge::Done(names([".gitignore"])));
        assert_eq!(files(&project.root), files(&worktree.path));

        write(&worktree.path, ".env", "edited");
        assert_eq!(accept(&mut worktree), Merge::Done(names([".env"])));
    }
}

#[test]
fn files_outside_a_sparse_checkout_are_not_deleted() {
    let project = Project::new(&[("in/a", "1"), ("out/b", "2"), ("out/c", "3")]);
    git(&project.root, &["sparse-checkout", "init", "--cone"]);
    git(&project.root, &["sparse-checkout", "set", "in"]);
    ["out/draft", "out/c"].iter().for_each(|name| write(&project.root, name, "mine"));
    let mut worktree = create(&project);
    assert_eq!(files(&worktree.path), files(&project.root));
    write(&worktree.path, "in/a", "2");
    assert_eq!(accept(&mut worktree), Merge::Done(names(["in/a"])));
    assert_eq!(files(&worktree.path), files(&project.root));
}

#[test]
fn crlf_files_keep_their_endings() {
    for autocrlf in ["false", "true", "input"] {
        let (project, text) = (Project::new(&[]), TEN.replace('\n', "\r\n"));
        git(&project.root, &["config", "core.autocrlf", autocrlf]);
        write(&project.root, "a", &text);
        commit(&project.root, "Start");
        let mut worktree = create(&project);
        write(&worktree.path, "a", read(&worktree.path, "a").replace('2', "two"));
        write(&project.root, "a", text.replace('9', "nine"));
        assert_eq!(worktree.changes().unwrap().diff.files[0].counts(), (1, 1));
        accept(&mut worktree);
        let both = text.replace('2', "two").replace('9', "nine");
        assert_eq!(read(&project.root, "a"), both, "{autocrlf}");
        if autocrlf == "false" {
            write(&worktree.path, "a", both.replace('\r', "").replace("nine", "9"));
            assert!(worktree.changes().unwrap().diff.files[0].changes_endings());
        }
    }
}

#[test]
fn a_replaced_git_file_is_put_back() {
    let project = Project::new(&[("a", "1")]);
    let worktree = create(&project);
    let (path, link) = (&worktree.path, worktree.path.join(".git"));
    let replacements: [&dyn Fn(); 4] = [
        &|| {},
        &|| write(path, ".git", "gitdir: elsewhere\n"),
        &|| symlink(project.root.join("a"), &link).unwrap(),
        &|| drop(git(path, &["init", "-q"])),
    ];
    for replace in replacements {
        fs::remove_file(&link).unwrap();
        replace();
        worktree.commit("Work").unwrap();
        assert_eq!(git(path, &["branch", "--show-current"]), worktree.branch);
    }
    assert_eq!(read(&project.root, "a"), "1");
    assert_eq!(store(&project).all(), [worktree]);
}

#[test]
fn programs_that_git_lfs_would_start_are_not_the_repositorys_to_name() {
    let project = Project::new(&[]);
    let keys = ["lfs.extension.x.clean", "lfs.customtransfer.x.path", "core.sshCommand"];
    for key in keys.into_iter().chain(["core.askPass", "credential.helper"]) {
        git(&project.root, &["config", key, "planted"]);
        assert_ne!(project.repo().text(&["config", key]).unwrap(), "planted", "{key}");
    }
}

#[test]
fn a_repository_without_a_commit_works() {
    let project = Project::new(&[]);
    write(&project.root, "a", "1\n");
    let mut worktree = create(&project);
    write(&worktree.path, "a", "2\n");
    assert_eq!(accept(&mut worktree), Merge::Done(names(["a"])));
    assert_eq!(read(&project.root, "a"), "2\n");
    assert_eq!(project.index_and_head(), (None, "ref: refs/heads/main".to_owned() + "\n"));
    assert_eq!(worktree.remove().unwrap(), None);
}

#[test]
fn nothing_planted_is_run() {
    let project = Project::new(&[("a", TEN)]);
    let mut worktree = create(&project);
    let (path, mark) = (worktree.path.clone(), project.outside.join("ran"));
    let program = format!("touch '{}'; cat", mark.display());
    git(&path, &["init", "-q", "inner"]);
    write(&path, "inner/.gitattributes", "* filter=x");
    commit(&path.join("inner"), "Inner");
    for checkout in [&project.root, &path.join("inner")] {
        for key in [
            "core.fsmonitor",
            "diff.external",
            "diff.x.textconv",
            "merge.x.driver",
            "filter.x.clean",
        ] {
            git(checkout, &["config", key, &program]);
        }
        for hook in ["post-checkout", "post-index-change", "reference-transaction", "pre-commit"] {
            write(checkout, format!(".git/hooks/{hook}"), format!("#!/bin/sh\n{program}\n"));
            chmod(checkout.join(".git/hooks").join(hook), 0o755);
        }
    }
    write(&path, ".git", "gitdir: inner/.git\n");
    write(&path, "a", TEN.replace("2\n", "two\n"));
    write(&project.root, ".gitattributes", "a diff=x merge=x\n");
    write(&project.root, "a", TEN.replace("9\n", "nine\n"));

    assert_eq!(store(&project).repo(&path).unwrap().unwrap().git_dir, worktree.git_dir);
    assert_eq!(worktree.changes().unwrap().nested, names(["inner/"]));
    assert_eq!(accept(&mut worktree), Merge::Conflicts(names(["a"])));
    write(&project.root, ".gitattributes", "a filter=x\n");
    write(&project.root, "a", "changed");
    let refusal = store(&project)
        .create(&project.root, "other", &Default::default())
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("filter `x`"), "{refusal}");
    assert_eq!(worktree.loss().unwrap().deleted, names(["inner/"]));
    worktree.remove().unwrap();
    assert!(!mark.exists());
}

#[test]
fn removal_lists_three_kinds_of_loss_and_keeps_the_work() {
    let project = Project::new(&[(".gitignore", "*.log\n")]);
    let mut worktree = create(&project);
    write(&worktree.path, "committed", "1");
    commit(&worktree.path, "Half done");
    write(&worktree.path, "untracked", "2");
    write(&worktree.path, "a.log", "3");
    let loss = Loss {
        commits: vec!["Half done".into()],
        uncommitted: names(["untracked"]),
        deleted: names(["a.log"]),
        fault: None,
    };
    assert_eq!(worktree.loss().unwrap(), loss);
    assert_eq!(worktree.remove().unwrap().as_deref(), Some("superterm/work"));
    assert_eq!(git(&project.root, &["show", "superterm/work:untracked"]), "2");
    assert!(!worktree.path.exists() && store(&project).all().is_empty());
    assert_eq!(git(&project.root, &["worktree", "list"]).lines().count(), 1);

    let mut again = create(&project);
    assert_eq!((again.name.as_str(), again.branch.as_str()), ("work", "superterm/work-2"));
    assert_eq!(again.remove().unwrap(), None);
    let refs = git(&project.root, &["for-each-ref", "--format=%(refname:short)"]);
    assert_eq!(refs, "main\nsuperterm/work");
}

#[test]
fn changes_that_the_user_has_since_dropped_from_the_origin_are_kept() {
    let project = Project::new(&[("a", "1")]);
    write(&project.root, "a", "moved to the worktree");
    let mut worktree = create(&project);
    git(&project.root, &["checkout", "."]);
    assert_eq!(worktree.loss().unwrap().uncommitted, names(["a"]));
    worktree.remove().unwrap();
    assert_eq!(git(&project.root, &["show", "superterm/work:a"]), "moved to the worktree");
}

#[test]
fn commits_on_a_detached_head_are_kept() {
    let project = Project::new(&[("a", "1")]);
    let mut worktree = create(&project);
    git(&worktree.path, &["checkout", "-q", "--detach"]);
    write(&worktree.path, "a", "2");
    commit(&worktree.path, "Adrift");
    assert_eq!(worktree.loss().unwrap().commits, ["Adrift"]);
    worktree.remove().unwrap();
    assert!(git(&project.root, &["log", "--format=%s", "superterm/work"]).contains("Adrift"));
}

#[test]
fn removal_waits_for_programs_and_can_be_tried_again() {
    let project = Project::new(&[("a", "1"), ("b", "2")]);
    let mut worktree = create(&project);
    let mut server = Command::new("sleep").arg("60").current_dir(&worktree.path).spawn().unwrap();
    let refusal = worktree.remove();
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(refusal.unwrap_err().to_string().contains(&format!("(pid {})", server.id())));
    assert_eq!(files(&worktree.path).len(), 2);

    // As a removal that was cut short leaves it.
    worktree.partial = true;
    worktree.save().unwrap();
    fs::remove_file(worktree.path.join("a")).unwrap();
    assert_eq!(store(&project).find("work", &project.root).unwrap().remove().unwrap(), None);
    assert!(!worktree.path.exists());
}

#[test]
fn leftovers_of_a_deleted_project_can_be_removed() {
    let project = Project::new(&[("a", "1")]);
    create(&project);
    fs::remove_dir_all(&project.root).unwrap();
    let mut leftover = store(&project).all().remove(0);
    assert_eq!(leftover.loss().unwrap().deleted, names(["a"]));
    leftover.remove().unwrap();
    assert!(store(&project).all().is_empty());
}

#[test]
fn work_whose_folder_was_deleted_says_where_its_commits_are() {
    let project = Project::new(&[("a", "1")]);
    let worktree = create(&project);
    fs::remove_dir_all(&worktree.path).unwrap();
    let error = worktree.repo().err().unwrap().to_string();
    assert!(error.contains("has been deleted") && error.ends_with(&worktree.branch), "{error}");
}

#[test]
fn names_are_checked_reused_or_numbered() {
    let project = Project::new(&[("a", "1")]);
    let store = store(&project);
    for name in [
        "",
        "..",
        "a//b",
        "a/",
        "a/../b",
        "a+b",
        "-x",
        ".records",
        "a b",
        "x.lock",
        "a..b",
        &"x".repeat(61),
    ] {
        assert!(store.open(&project.root, name, &Default::default()).is_err(), "{name:?}");
    }
    let (first, is_new) = store.open(&project.root, "修复.v2", &Default::default()).unwrap();
    assert!(is_new);
    assert_eq!(store.open(&first.path, "修复.v2", &Default::default()).unwrap(), (first, false));
    assert_eq!(
        store.create(&project.root, "修复.v2", &Default::default()).unwrap().name,
        "修复.v2-2"
    );
    assert!(
        store
            .open(&project.outside, "x", &Default::default())
            .unwrap_err()
            .to_string()
            .contains("needs git")
    );
}

#[test]
fn each_version_of_a_file_in_a_trial_has_a_second_of_its_own() {
    let project = Project::new(&[("a", "0\n")]);
    let (repo, settings) = (project.repo(), Default::default());
    let trees = ["1\n", "2\n", "3\n"].map(|text| {
        write(&project.root, "a", text);
        repo.snapshot_start().unwrap().tree
    });
    let mut trial =
        store(&project).trial(&repo, &trees[2], &Default::default(), &settings).unwrap();
    let seconds = trees.map(|tree| {
        trial.hold(&tree).unwrap();
        trial.path().join("a").metadata().unwrap().mtime()
    });
    assert!(seconds.is_sorted_by(|earlier, later| earlier < later), "{seconds:?}");
}

#[test]
fn on_macos_new_ones_have_no_space_and_those_of_0_2_0_go_on_working() {
    let project = Project::new(&[("file", "old")]);
    let (state, settings) = (project.outside.join(store::MAC_FOLDER), Default::default());
    let before = Worktrees { root: state.join("worktrees"), former_root: None };
    let mut old = before.create(&project.root, "work", &settings).unwrap();
    assert!(old.path.starts_with(&state));

    let store = Worktrees::new(&state);
    assert_eq!(store.open(&project.root, "work", &settings).unwrap(), (old.clone(), false));
    let new = store.create(&project.root, "work", &settings).unwrap();
    assert!(new.path.starts_with(project.outside.join(".local/state/superterm/worktrees")));
    assert_eq!(new.name, "work-2");
    assert_eq!(store.all(), [new.clone(), old.clone()]);
    assert_eq!(store.folders_of(&old.common_dir).len(), 2);
    for worktree in [&old, &new] {
        assert_eq!(store.holding(&worktree.path.join("src")).unwrap().as_ref(), Some(worktree));
    }

    write(&old.path, "file", "new");
    accept(&mut old);
    assert_eq!(read(&project.root, "file"), "new");
    assert!(store.receipt("key").unwrap().is_some());
    old.remove().unwrap();
    assert_eq!(store.all(), [new]);
}
