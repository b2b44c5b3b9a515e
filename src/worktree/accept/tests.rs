use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::git::Change;
use crate::git::testing::{Project, commit, files, git, read, write};
use crate::worktree::Changes;
use crate::worktree::tests::{TEN, accept, chmod, create, names, store, try_create};

fn mode(project: &Project, name: &str) -> u32 {
    project.root.join(name).metadata().unwrap().permissions().mode() & 0o777
}

fn undo(project: &Project) -> Merge {
    let store = store(project);
    store.undo(&store.last_accept("work", &project.root).unwrap()).unwrap().merge
}

/// Bytes that cannot be compressed.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).unwrap();
    bytes
}

fn stored_bytes(project: &Project) -> usize {
    files(&project.root.join(".git/objects")).values().map(|(_, bytes)| bytes.len()).sum()
}

#[test]
fn private_files_stay_private_through_an_accept_and_its_undo() {
    let all = ["moved", "run", "both", "plain", "gone"];
    let texts = all.map(|name| format!("{name}\n").repeat(9));
    let project = Project::new(&[]);
    for (name, text) in all.iter().zip(&texts) {
        write(&project.root, name, text);
        chmod(project.root.join(name), if *name == "plain" { 0o740 } else { 0o600 });
    }
    commit(&project.root, "Start");
    let mut worktree = create(&project);
    let path = worktree.path.clone();
    fs::rename(path.join("moved"), path.join("moved2")).unwrap();
    fs::rename(path.join("both"), path.join("both2")).unwrap();
    fs::remove_file(path.join("gone")).unwrap();
    for (name, mode) in [("run", 0o755), ("both2", 0o755), ("plain", 0o644)] {
        chmod(path.join(name), mode);
    }
    worktree.accept_files().unwrap();
    let modes = ["moved2", "run", "both2", "plain"].map(|name| mode(&project, name));
    assert_eq!(modes, [0o600, 0o700, 0o700, 0o640]);
    undo(&project);
    assert_eq!(all.map(|name| mode(&project, name)), [0o600, 0o600, 0o600, 0o740, 0o600]);
}

#[test]
fn a_file_that_leaves_a_private_folder_stays_private() {
    let project = Project::new(&[("private/a", TEN)]);
    chmod(project.root.join("private"), 0o700);
    let mut worktree = create(&project);
    fs::rename(worktree.path.join("private"), worktree.path.join("moved")).unwrap();
    worktree.accept_files().unwrap();
    assert_eq!(mode(&project, "moved/a"), 0o600);
}

#[test]
fn an_undo_is_never_that_of_another_project() {
    let (here, other) = (Project::new(&[("a", "old")]), Project::new(&[("a", "old")]));
    let store = store(&here);
    for project in [&here, &other] {
        let mut worktree = try_create(&here, &project.root, "work").unwrap();
        write(&worktree.path, "a", "new");
        worktree.accept_files().unwrap();
        if project.root == here.root {
            worktree.remove().unwrap();
        }
    }
    assert_eq!(store.last_accept("work", &here.root).unwrap().order.checkout, here.root);
}

#[test]
fn an_undo_keeps_what_the_user_did_before_and_since() {
    let long = TEN.repeat(2);
    let project = Project::new(&[("a", TEN), ("b", &long), ("same", "old")]);
    let mut worktree = create(&project);
    write(&worktree.path, "a", TEN.replace("5\n", "work\n"));
    write(&worktree.path, "b", format!("{long}end\n"));
    write(&worktree.path, "new/file", "work");
    for top in [&worktree.path, &project.root] {
        write(top, "same", "new");
    }
    write(&project.root, "a", TEN.replace("2\n", "before\n"));
    worktree.accept_files().unwrap();
    worktree.accept_files().unwrap();
    write(&project.root, "a", read(&project.root, "a").replace("9\n", "since\n"));
    fs::rename(project.root.join("b"), project.root.join("c")).unwrap();
    write(&project.root, "new/file", "mine now");
    git(&project.root, &["gc", "-q", "--prune=now"]);

    let before = files(&project.root);
    assert_eq!(undo(&project), Merge::Conflicts(names(["new/file"])));
    assert_eq!(files(&project.root), before);
    write(&project.root, "new/file", "work");
    assert_eq!(undo(&project), Merge::Done(names(["a", "c", "new/file"])));
    assert_eq!(read(&project.root, "a"), TEN.replace("2\n", "before\n").replace("9\n", "since\n"));
    assert_eq!([read(&project.root, "c"), read(&project.root, "same")], [long, "new".into()]);
    assert!(!project.root.join("new").exists());
    assert!(store(&project).last_accept("work", &project.root).is_err());
    assert_eq!(store(&project).all()[0].changes().unwrap().diff.files.len(), 4);
}

#[test]
fn work_that_is_undone_after_its_worktree_has_gone_gets_another() {
    let project = Project::new(&[("a", "old")]);
    let mut worktree = create(&project);
    write(&worktree.path, "a", "new");
    worktree.accept_files().unwrap();
    worktree.remove().unwrap();
    let receipt = store(&project).last_accept("work", &project.root).unwrap();
    store(&project).undo(&receipt).unwrap();
    assert!(store(&project).undo(&receipt).is_err());
    let mut again = create(&project);
    again.take_up(&receipt, &Default::default()).unwrap();
    assert_eq!([read(&project.root, "a"), read(&again.path, "a")], ["old", "new"]);
}

#[test]
fn the_repository_does_not_grow_by_files_that_the_work_never_touched() {
    let project = Project::new(&[("a", "old"), ("model", "small")]);
    write(&project.root, "data/big", noise(5 << 20));
    write(&project.root, "model", noise(5 << 20));
    for number in 0..12 {
        write(&project.root, format!("data/{number}"), noise(600 << 10));
    }
    let mut worktree = create(&project);
    assert!(files(&worktree.path) == files(&project.root));
    git(&project.root, &["gc", "-q", "--prune=now"]);
    write(&worktree.path, "a", "new");
    // The same bytes are no change.
    fs::copy(project.root.join("data/big"), worktree.path.join("data/big")).unwrap();
    assert_eq!(worktree.changes().unwrap().diff.files.len(), 1);

    let repo = project.repo();
    assert_eq!(
        Changes::uncommitted(&repo, &store(&project).last_look("")).unwrap().diff.files.len(),
        14
    );
    let start = repo.snapshot_start().unwrap();
    let in_place = crate::git::Baseline::in_place(start.tree, start.unstored.write(&repo).unwrap());
    write(&project.root, "model", noise(5 << 20));
    assert_eq!(accept(&mut worktree), Merge::Done(names(["a"])));
    let changes = Changes::since(&repo, &in_place).unwrap();
    assert_eq!(changes.diff.files.iter().map(|it| it.binary).collect::<Vec<_>>(), [false, true]);
    assert!(worktree.loss().unwrap().is_empty());
    git(&project.root, &["fsck", "--strict"]);
    assert_eq!(worktree.remove().unwrap(), None);
    assert!(stored_bytes(&project) < 1 << 20, "{}", stored_bytes(&project));
}

#[test]
fn an_unstored_file_that_the_work_changes_is_shown_and_merged() {
    let project = Project::new(&[("a", "1")]);
    let text = format!("{}\n", "x".repeat(99)).repeat(11_000);
    for name in ["edited", "gone", "both"] {
        write(&project.root, name, format!("{name}\n{text}"));
    }
    let mut worktree = create(&project);
    let path = worktree.path.clone();
    write(&path, "edited", format!("edited\n{text}more\n"));
    fs::remove_file(path.join("gone")).unwrap();
    let diff = worktree.changes().unwrap().diff;
    assert_eq!(diff.files[0].counts(), (1, 0));
    assert_eq!(diff.files[1].change, Change::Deleted);
    assert_eq!(accept(&mut worktree), Merge::Done(names(["edited", "gone"])));
    assert!(files(&project.root) == files(&path));
    write(&project.root, "edited", "mine");
    assert_eq!(worktree.changes().unwrap().diff.files.len(), 0);

    write(&path, "both", "theirs");
    write(&project.root, "both", "mine");
    assert_eq!(accept(&mut worktree), Merge::Conflicts(names(["both"])));
}

#[test]
fn commits_that_the_agent_made_are_accepted_without_the_users_own_files() {
    let project = Project::new(&[("a", "old")]);
    write(&project.root, "draft", "mine");
    write(&project.root, "big", "x".repeat(2 << 20));
    let mut worktree = create(&project);
    write(&worktree.path, "a", "new");
    commit(&worktree.path, "By the agent");
    write(&worktree.path, "b", "later");
    // As a git that was killed leaves it.
    write(&worktree.git_dir, "index.lock", "");
    assert_eq!(accept(&mut worktree), Merge::Done(names(["a", "b"])));
    assert!(worktree.loss().unwrap().is_empty());
    assert_eq!(worktree.remove().unwrap(), None);
}

#[test]
fn edits_inside_a_submodule_are_named_and_stop_the_accept() {
    let library = Project::new(&[("code", "old")]);
    let project = Project::new(&[("a", "old")]);
    let submodule = |directory: &Path, args: &[&str]| {
        git(directory, &[&["-c", "protocol.file.allow=always", "submodule", "-q"], args].concat())
    };
    submodule(&project.root, &["add", library.root.to_str().unwrap(), "lib"]);
    commit(&project.root, "Add the library");
    let mut worktree = create(&project);
    let path = worktree.path.clone();
    write(&path, "a", "new");
    let before = files(&project.root);
    for is_checked_out in [false, true] {
        if is_checked_out {
            fs::remove_file(path.join("lib/code")).unwrap();
            submodule(&path, &["update", "--init"]);
        }
        write(&path, "lib/code", "new");
        let refusal = format!("{:#}", worktree.accept_files().unwrap_err());
        assert!(refusal.contains("submodule are not merged: lib/code"), "{refusal}");
        assert!(worktree.next_commit("Work").is_err());
        assert_eq!(worktree.loss().unwrap().deleted[0], Path::new("lib/code"));
    }
    commit(&path.join("lib"), "Inside");
    assert_eq!(worktree.accept_files().unwrap().merge, Merge::Conflicts(names(["lib"])));
    assert_eq!(files(&project.root), before);

    git(&path.join("lib"), &["reset", "-q", "HEAD^"]);
    write(&project.root, "lib/code", "new");
    assert_eq!(worktree.accept_files().unwrap().merge, Merge::Done(names(["a"])));
}

#[test]
fn a_worktree_with_a_huge_file_is_shown_and_can_be_removed() {
    let project = Project::new(&[("a", "old")]);
    let mut worktree = create(&project);
    write(&worktree.path, "b", "work");
    fs::File::create(worktree.path.join("dump")).unwrap().set_len(1100 << 20).unwrap();
    let changes = worktree.changes().unwrap();
    assert_eq!((changes.diff.files.len(), changes.omitted.excess), (1, names(["dump"])));
    assert!(format!("{:#}", worktree.accept_files().unwrap_err()).contains("dump: beyond"));
    assert_eq!(worktree.loss().unwrap().deleted, names(["dump"]));
    assert!(worktree.remove().unwrap().is_some());
    assert_eq!(git(&project.root, &["ls-tree", "--name-only", "superterm/work"]), "a\nb");
}

#[test]
fn a_worktree_that_git_cannot_read_can_be_removed() {
    let project = Project::new(&[("a", "old")]);
    let mut worktree = create(&project);
    write(&worktree.git_dir, "index", "damaged");
    let loss = worktree.loss().unwrap();
    assert!(loss.fault.is_some() && loss.deleted == names(["a"]));
    worktree.remove().unwrap();
    assert!(!worktree.path.exists());
}

#[test]
fn the_folder_of_a_bare_repository_is_refused_with_its_checkouts() {
    let project = Project::new(&[("a", "old")]);
    let folder = project.outside.join("folder");
    git(&project.outside, &["clone", "-q", "--bare", "my project", "folder/.bare"]);
    write(&folder, ".git", "gitdir: ./.bare\n");
    git(&folder, &["worktree", "add", "-q", "main"]);
    let refusal = try_create(&project, &folder, "work").unwrap_err().to_string();
    assert!(refusal.ends_with(&format!("checkout: {}/main", folder.display())), "{refusal}");

    let mut worktree = try_create(&project, &folder.join("main"), "work").unwrap();
    write(&worktree.path, "a", "new");
    accept(&mut worktree);
    assert_eq!(read(&folder, "main/a"), "new");
}

#[test]
fn a_name_may_have_slashes_beside_any_other() {
    let project = Project::new(&[("a", "old")]);
    let all = ["feature/login", "feature", "fix", "fix/more", "feature-login"];
    let made = all.map(|name| try_create(&project, &project.root, name).unwrap());
    let branches = made.each_ref().map(|it| it.branch.strip_prefix("superterm/").unwrap());
    assert_eq!(branches, ["feature/login", "feature-2", "fix", "fix-more", "feature-login"]);
    for name in all {
        let mut worktree = store(&project).find(name, &project.root).unwrap();
        write(&worktree.path, "a", "new");
        worktree.accept_files().unwrap();
        assert_eq!(worktree.remove().unwrap(), None);
    }
    assert_eq!(git(&project.root, &["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    assert_eq!(git(&project.root, &["worktree", "list"]).lines().count(), 1);
}

#[test]
fn the_checkouts_attributes_and_the_works_decide_how_a_file_is_merged_and_written() {
    let project = Project::new(&[(".gitattributes", "log merge=union\n"), ("in/log", "old\n")]);
    let mut worktree = create(&project);
    write(&worktree.path, "in/log", "old\nwork\n");
    write(&worktree.path, "new/.gitattributes", "*.bat eol=crlf\n");
    write(&worktree.path, "new/run.bat", "run\r\n");
    write(&project.root, "in/log", "old\nmine\n");
    accept(&mut worktree);
    assert_eq!(read(&project.root, "in/log"), "old\nmine\nwork\n");
    assert_eq!(read(&project.root, "new/run.bat"), "run\r\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_is_accepted_and_undone() {
    use std::os::unix::ffi::OsStrExt;

    let name = Path::new(std::ffi::OsStr::from_bytes(b"d\xff/\xfe")).to_owned();
    let project = Project::new(&[]);
    write(&project.root, &name, "old");
    let mut worktree = create(&project);
    write(&worktree.path, &name, "new");
    worktree.accept_files().unwrap();
    assert_eq!(undo(&project), Merge::Done(vec![name]));
}
