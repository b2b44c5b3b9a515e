//! The weekly repacking of a clone.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::Team;
use super::pulls::{clone_of, ended};
use crate::support::until;

/// Makes every object a month old, and waits until the clone has been repacked once more.
pub fn repack(team: &Team) {
    let count = || team.log().matches(" is repacked").count();
    let (before, git_dir) = (count(), clone_of(team).join(".git"));
    let objects = walkdir::WalkDir::new(git_dir.join("objects")).into_iter().flatten();
    let long_ago = SystemTime::now() - Duration::from_secs(30 * 24 * 3600);
    for path in objects.map(|entry| entry.into_path()).chain([git_dir.join("repacked")]) {
        File::open(path).unwrap().set_modified(long_ago).unwrap();
    }
    until("it is repacked", || {
        assert!(!team.log().contains("is not repacked"), "{}", team.log());
        count() > before
    });
}

#[test]
fn repacking_frees_what_finished_tickets_left_and_keeps_what_open_ones_need() {
    let team = Team::on();
    let (bench, app) = (&team.bench, team.app());
    let sh = |directory: &Path, script: &str| {
        bench.sh(&format!(
            "cd {directory:?}; alias git='git -c user.name=a -c user.email=a@b'\n{script}"
        ))
    };
    let (pull, worktree) = team.propose();
    let forks = ["finished", "ASK"].map(|text| app.pull("eve", None, &[("forked", text)]));
    app.comment(forks[0], "ana", "@kit FINISH");
    until("it is freed", || bench.ticket(2, "done")["directory"].is_null());
    app.comment(forks[1], "ana", "@kit look");
    bench.ticket(3, "question");
    let [finished, open] = forks.map(|it| app.git(&["rev-parse", &format!("refs/pull/{it}/head")]));

    // What only a reflog, a detached HEAD, a stash or the index holds, and what nothing does.
    let kept = sh(
        &worktree,
        "git checkout -q --detach; git commit -q --allow-empty -m Undone; git rev-parse HEAD
         git reset -q HEAD^; git commit -q --allow-empty -m Detached; git rev-parse HEAD
         echo stashed >README; git stash -q; git rev-parse stash
         echo staged >staged; git add staged; git rev-parse :staged",
    );
    let litter = sh(&worktree, "echo litter | git hash-object -w --stdin");
    repack(&team);

    let clone = clone_of(&team);
    let has =
        |id: &str| sh(&clone, &format!("git cat-file -e {id} && echo yes || echo no")) == "yes";
    assert!(kept.lines().chain([&*open]).all(has), "{kept}");
    assert!(!has(&finished) && !has(&litter));
    let counts = sh(&worktree, "git fsck --no-dangling >&2; git count-objects -v");
    assert!(counts.contains("count: 0\n") && counts.contains("packs: 1\n"), "{counts}");

    // What has just been written is not yet anywhere, and stays.
    let fresh = sh(&worktree, "echo fresh | git hash-object -w --stdin");
    fs::remove_file(clone.join(".git/repacked")).unwrap();
    until("it is repacked again", || team.log().matches(" is repacked").count() == 2);
    assert!(has(&fresh));

    app.comment(pull.number, "ana", "APPEND");
    team.delivered(1, 2);
    assert_eq!(app.git(&["show", &format!("{}:staged", pull.head())]), "staged");
    app.merge(&pull);
    ended(&team, &worktree);
}

#[test]
fn with_the_state_of_macos_a_new_clone_has_no_space_and_one_of_0_2_0_stays() {
    for (is_old, folder) in [(false, ".local/state"), (true, "Library/Application Support")] {
        let team = Team::within(crate::support::Workbench::new().with_mac_state());
        let host = team.github.address().replace("http://", "").replace(':', "_");
        let clone = team.bench.home().join(folder).join("superterm/super/github").join(host);
        let clone = clone.join(super::APP);
        if is_old {
            std::fs::create_dir_all(&clone).unwrap();
        }
        team.start(&[super::APP]);
        let (_, worktree) = team.propose();
        assert_eq!(clone_of(&team), clone);
        assert!(worktree.starts_with(team.bench.home().join(".local/state")));
    }
}
