//! A landing is failed, killed and overtaken at each of its steps. To be killed is to fail at every
//! step from then on, since nothing more then reaches the disk.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::faults::{HAS_ATOMIC_RENAMES, with_hook};
use super::*;
use crate::git::testing::{Project, files, git, read, write};
use crate::git::{Draft, Stamp};
use crate::worktree::Worktree;
use crate::worktree::tests::{create, store};

type Tree = BTreeMap<PathBuf, (char, Vec<u8>)>;

fn fail_at(step: usize) -> impl FnMut(usize) -> io::Result<()> {
    move |now| if now == step { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

fn kill_at(step: usize) -> impl FnMut(usize) -> io::Result<()> {
    move |now| if now >= step { Err(io::Error::other("killed")) } else { Ok(()) }
}

fn plant(top: &Path, tree: &Tree) {
    fs::remove_dir_all(top).ok();
    fs::create_dir_all(top).unwrap();
    for (name, (kind, contents)) in tree {
        let path = top.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if *kind == 'l' {
            symlink(OsStr::from_bytes(contents), path).unwrap();
        } else {
            fs::write(&path, contents).unwrap();
            let mode = if *kind == 'x' { 0o755 } else { 0o644 };
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
    }
}

/// Three names at each of two levels, each of them nothing, a file, a program, a link or a directory.
fn random_tree(random: &mut TestRng, under: &Path) -> Tree {
    let mut tree = Tree::new();
    for name in ["a", "b", "c"].map(|name| under.join(name)) {
        let contents = vec![b'a' + (random.next_u32() % 3) as u8];
        match random.next_u32() % 6 {
            0 => {}
            1 => _ = tree.insert(name, ('x', contents)),
            2 => _ = tree.insert(name, ('l', contents)),
            3 | 4 if under == Path::new("") => tree.extend(random_tree(random, &name)),
            _ => _ = tree.insert(name, ('-', contents)),
        }
    }
    tree
}

/// A change of files, without git.
struct Scene {
    before: Tree,
    after: Tree,
    temp: tempfile::TempDir,
}

impl Scene {
    fn all() -> Vec<Self> {
        let tree = |entries: &[(&str, char, &str)]| -> Tree {
            entries.iter().map(|&(name, kind, text)| (name.into(), (kind, text.into()))).collect()
        };
        let before = [("a", '-', "1"), ("b/a", '-', "1"), ("c", 'l', "b"), ("d/e/f", '-', "1")];
        let after = [("a", '-', "2"), ("b", '-', "2"), ("c/a", '-', "1"), ("g/h/i", 'x', "2")];
        let mut pairs = vec![(tree(&before), tree(&after))];
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
        for _ in 0..2 {
            let top = Path::new("");
            pairs.push((random_tree(&mut random, top), random_tree(&mut random, top)));
        }
        let scene = |(before, after)| {
            // Syncing thousands of times is quick in memory.
            let temp = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
            plant(&temp.path().join("drafts"), &after);
            Self { before, after, temp }
        };
        pairs.into_iter().map(scene).collect()
    }

    fn top(&self) -> PathBuf {
        self.temp.path().join("checkout")
    }

    fn changed(&self) -> BTreeSet<&PathBuf> {
        let names = self.before.keys().chain(self.after.keys());
        names.filter(|name| self.before.get(*name) != self.after.get(*name)).collect()
    }

    /// Starts anew and goes as far as the receipt. True if that would be written.
    fn swap(&self) -> Result<bool> {
        plant(&self.top(), &self.before);
        let draft = |name: &PathBuf| Draft {
            name: name.clone(),
            old: match self.before.get(name) {
                Some(_) => Stamp::of(&self.top().join(name)).unwrap(),
                None => Stamp::Nothing,
            },
            old_traits: None,
            contents: self.after.get(name).map(|_| self.temp.path().join("drafts").join(name)),
            traits: None,
        };
        let mut journal = Journal::new(self.temp.path(), &self.top(), "key", "test");
        journal.stage(self.changed().into_iter().map(draft).collect())?;
        Ok(journal.swap()?.is_none())
    }

    fn conclude(&self, has_receipt: bool) -> Result<Saves> {
        let Some(journal) = Journal::find(self.temp.path())? else { return Ok(Saves::default()) };
        let saves = if has_receipt { journal.clear_away() } else { journal.roll_back() }?;
        journal.close().map(|()| saves)
    }

    #[track_caller]
    fn assert_holds(&self, tree: &Tree, when: &str) {
        assert_eq!(files(&self.top()), *tree, "{when}");
        for entry in glob::glob(&format!("{}/**/*", self.top().display())).unwrap().flatten() {
            assert_ne!(Stamp::of(&entry).unwrap(), Stamp::EmptyDirectory, "{entry:?} {when}");
        }
    }
}

fn in_each_scene(test: impl Fn(&Scene, usize)) {
    for has_atomic_renames in [true, false] {
        HAS_ATOMIC_RENAMES.set(has_atomic_renames);
        for scene in Scene::all() {
            let (swapped, steps) = with_hook(|_| Ok(()), || scene.swap());
            assert!(swapped.unwrap());
            scene.conclude(true).unwrap();
            scene.assert_holds(&scene.after, "with no fault");
            test(&scene, steps);
        }
    }
}

#[test]
fn swaps_killed_at_any_step_are_rolled_back_however_often_that_is_killed() {
    in_each_scene(|scene, steps| {
        for step in 0..=steps {
            for second in 0.. {
                with_hook(kill_at(step), || scene.swap()).0.ok();
                let (first_try, _) = with_hook(kill_at(second), || scene.conclude(false));
                assert_eq!(scene.conclude(false).unwrap(), Saves::default());
                scene.assert_holds(&scene.before, &format!("killed at {step}, then at {second}"));
                // Every step of the longest rollback, and of some others.
                if first_try.is_ok() || step != steps && step % 7 != 0 {
                    break;
                }
            }
        }
    });
}

#[test]
fn clearing_away_can_be_killed_at_any_step() {
    in_each_scene(|scene, _| {
        for step in 0.. {
            assert!(scene.swap().unwrap());
            let (first_try, _) = with_hook(kill_at(step), || scene.conclude(true));
            assert_eq!(scene.conclude(true).unwrap(), Saves::default());
            scene.assert_holds(&scene.after, &format!("killed at {step}"));
            if first_try.is_ok() {
                break;
            }
        }
    });
}

#[test]
fn a_save_at_any_step_survives_under_its_name() {
    in_each_scene(|scene, steps| {
        let stays_a_file = |name: &&PathBuf| {
            let is_related = |other: &PathBuf| other.starts_with(name) || name.starts_with(other);
            let mut all = scene.before.keys().chain(scene.after.keys());
            all.all(|other| other == *name || !is_related(other))
        };
        for name in scene.changed().into_iter().filter(stays_a_file) {
            for step in 0..steps {
                let (top, saved) = (scene.top(), name.clone());
                let save = move |now| {
                    if now == step {
                        // In place, or as an editor does that writes a new file.
                        if step % 2 == 0 || top.join(&saved).is_symlink() {
                            fs::remove_file(top.join(&saved)).ok();
                        }
                        write(&top, &saved, "saved");
                    }
                    Ok(())
                };
                let has_receipt = with_hook(save, || scene.swap()).0.unwrap();
                assert!(scene.conclude(has_receipt).unwrap().aside.is_empty());
                let mut expected = if has_receipt { &scene.after } else { &scene.before }.clone();
                let mut found = files(&scene.top());
                assert_eq!(found.remove(name).unwrap().1, b"saved", "{name:?} at {step}");
                expected.remove(name);
                assert_eq!(found, expected, "{name:?} at {step}");
            }
        }
    });
}

#[test]
fn a_write_to_the_old_file_after_the_receipt_is_kept_beside_it() {
    let scene = Scene::all().remove(0);
    let (top, (sender, opened)) = (scene.top(), std::sync::mpsc::channel());
    let open = move |now| {
        if now == 0 {
            sender.send(File::options().append(true).open(top.join("a"))?).unwrap();
        }
        Ok(())
    };
    assert!(with_hook(open, || scene.swap()).0.unwrap());
    opened.recv().unwrap().write_all(b" and more").unwrap();
    assert_eq!(scene.conclude(true).unwrap().aside, [Path::new("a.saved-1")]);
    assert_eq!(read(&scene.top(), "a.saved-1"), "1 and more");
}

/// The work edits a file that the user has edited too, and deletes another.
fn work() -> (Project, Worktree) {
    let project = Project::new(&[("edited", "1\n2\n3\n4\n5\n"), ("gone", "old")]);
    let worktree = create(&project);
    write(&worktree.path, "edited", "work\n2\n3\n4\n5\n");
    fs::remove_file(worktree.path.join("gone")).unwrap();
    write(&project.root, "edited", "1\n2\n3\n4\nmine\n");
    (project, worktree)
}

#[test]
fn an_accept_that_fails_or_is_killed_at_any_step_is_whole_or_absent_and_says_which() {
    let (project, worktree) = work();
    let store = store(&project);
    let order = crate::worktree::tests::order_of(&worktree, "it");
    let before = files(&project.root);
    let (landed, steps) = with_hook(|_| Ok(()), || store.land(&order));
    assert!(matches!(landed.unwrap().merge, Merge::Done(_)));
    let after = files(&project.root);
    assert_eq!(read(&project.root, "edited"), "work\n2\n3\n4\nmine\n");

    let mut ends = BTreeSet::new();
    for (step, is_killed) in (0..steps).flat_map(|step| [(step, false), (step, true)]) {
        let receipt = store.receipt("key").unwrap().unwrap();
        if !receipt.undone {
            store.undo(&receipt).unwrap();
        }
        assert_eq!(files(&project.root), before);
        let land = || store.land(&order);
        let (landed, _) =
            if is_killed { with_hook(kill_at(step), land) } else { with_hook(fail_at(step), land) };
        if !is_killed && landed.is_err() {
            assert_eq!(files(&project.root), before, "at once, after failing at {step}");
        }
        for recovery in store.recover() {
            let recovery = recovery.unwrap();
            assert_eq!(recovery.finished, landed.is_ok(), "at {step}");
            ends.insert(recovery.finished);
        }
        let tree = if landed.is_ok() { &after } else { &before };
        assert_eq!(files(&project.root), *tree, "at {step}");
        assert_eq!(store.receipt("key").unwrap().unwrap().undone, landed.is_err(), "at {step}");
        assert_eq!(store.all()[0].base == worktree.base, landed.is_err(), "at {step}");
        assert!(store.recover().is_empty());
    }
    assert_eq!(ends.len(), 2);
    git(&project.root, &["fsck", "--strict"]);
}

#[test]
fn a_save_during_an_accept_is_merged_and_a_live_accept_is_not_recovered() {
    let (project, mut worktree) = work();
    let (root, store) = (project.root.clone(), store(&project));
    let save = move |now| {
        if now == 3 {
            write(&root, "edited", "1\n2\n3\n4\nsaved\n");
            assert!(store.recover().is_empty());
        }
        Ok(())
    };
    with_hook(save, || worktree.accept_files()).0.unwrap();
    assert_eq!(read(&project.root, "edited"), "work\n2\n3\n4\nsaved\n");
    assert_eq!(files(&project.root).len(), 1);
}

#[test]
fn a_file_that_keeps_changing_stops_the_accept() {
    let (project, mut worktree) = work();
    let root = project.root.clone();
    let save = move |now| {
        write(&root, "edited", format!("1\n2\n3\n4\n{now}\n"));
        Ok(())
    };
    let refusal = with_hook(save, || worktree.accept_files()).0.unwrap_err().to_string();
    assert_eq!(refusal, "nothing was merged, because edited keeps changing");
    assert_eq!(files(&project.root).len(), 2);
}
