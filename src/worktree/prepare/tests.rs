use std::ffi::OsStr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::bail;

use super::*;
use crate::config::Config;
use crate::git::Merge;
use crate::git::testing::{Project, commit, files, git, read, write};
use crate::pty::env::Env;
use crate::worktree::{Loss, Worktrees};

const TEN: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n";

fn settings(project: &Project, config: &str) -> Preparation {
    write(&project.outside, "config/config.toml", config);
    Config::load(&project.outside.join("config")).unwrap().worktree.preparation(&project.root)
}

fn planned(project: &Project, config: &str) -> Worktree {
    let settings = settings(project, config);
    let store = Worktrees::new(&project.outside.join("state"));
    let (mut worktree, _) = store.open(&project.root, "work", &settings).unwrap();
    worktree.plan(&settings).unwrap();
    worktree
}

fn prepared(project: &Project, config: &str) -> Worktree {
    let mut worktree = planned(project, config);
    worktree.prepare(&|_| Ok(())).unwrap();
    assert!(worktree.is_ready());
    worktree
}

fn changed(worktree: &Worktree) -> Vec<String> {
    let files = worktree.changes().unwrap().diff.files;
    files.iter().map(|file| file.path.display().to_string()).collect()
}

#[track_caller]
fn accept(worktree: &mut Worktree) {
    assert!(matches!(crate::worktree::tests::accept(worktree), Merge::Done(_)));
}

#[track_caller]
fn assert_holds_no_work(worktree: &Worktree) {
    assert_eq!(changed(worktree), [""; 0]);
    assert_eq!(worktree.loss().unwrap(), Loss::default());
}

fn env(pairs: &[(&str, &str)]) -> Env {
    pairs.iter().map(|(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn dependencies_are_copied_at_any_depth_and_caches_are_not() {
    let project =
        Project::new(&[(".gitignore", "node_modules/\ndist\n*.log\n"), ("package.json", "")]);
    let root = &project.root;
    let taken = ["node_modules/a/x.js", "new/deep/node_modules/b/x.js", "new/deep/draft.js"];
    let left = ["node_modules/.cache/x", "dist/x.js", "a.log"];
    for name in taken.iter().chain(&left).chain(&["node_modules/patched/x.js"]) {
        write(root, name, "old");
    }
    git(root, &["add", "-f", "node_modules/patched"]);
    fs::set_permissions(root.join(taken[0]), fs::Permissions::from_mode(0o750)).unwrap();
    let before = files(root);

    let worktree = prepared(&project, "");
    let mut expected = before.clone();
    expected.retain(|name, _| !left.iter().any(|left| name == Path::new(left)));
    assert_eq!(files(&worktree.path), expected);
    let facts =
        |top: &Path| top.join(taken[0]).metadata().map(|it| (it.mode(), it.modified().ok()));
    assert_eq!(facts(&worktree.path).unwrap(), facts(root).unwrap());

    for name in [left[0], left[1], "src/__pycache__/a.pyc"] {
        write(&worktree.path, name, "new");
    }
    assert_eq!(files(root), before);
    assert_holds_no_work(&worktree);
    write(&worktree.path, "node_modules/patched/x.js", "new");
    for name in [taken[0], taken[1], "a.log"] {
        write(&worktree.path, name, "new");
    }
    assert_eq!(files(root), before);
    assert_eq!(changed(&worktree), ["node_modules/patched/x.js"]);
    assert_eq!(worktree.loss().unwrap().deleted, ["a.log", taken[1], taken[0]].map(Path::new));
}

const SITE: &str = ".venv/lib/python3/site-packages";

fn with_packages() -> Project {
    let project = Project::new(&[
        (".gitignore", "node_modules\n.venv\n"),
        ("package.json", r#"{"dependencies": {"left-pad": "1", "@scope/late": "1"}}"#),
        ("requirements.txt", "six\nPyYAML==6\n"),
    ]);
    for name in [
        "left-pad/package.json",
        "left-pad/dist/x.js",
        "left-pad/node_modules/own/x.js",
        ".package-lock.json",
    ] {
        write(&project.root.join("node_modules"), name, "old");
    }
    for name in [
        "six.py",
        "space/a.py",
        "space/part/a.py",
        "six-1.dist-info/METADATA",
        "six-1.dist-info/RECORD",
    ] {
        write(&project.root.join(SITE), name, "old");
    }
    project
}

#[test]
fn an_edit_or_an_undeclared_package_among_the_dependencies_would_be_lost() {
    let project = with_packages();
    let (six, extra) = (format!("{SITE}/six.py"), format!("{SITE}/extra"));
    let (patch, types) = ("node_modules/left-pad/dist/x.js", "node_modules/left-pad/index.d.ts");
    for (script, lost) in [
        (format!("echo new >> {patch}"), vec![patch]),
        (format!("echo new > draft; mv draft {patch}"), vec![patch]),
        (format!("echo new >> {patch}; add node_modules/@scope/late/x.js"), vec![patch]),
        ("add node_modules/pad/a.js node_modules/pad/b.js".into(), vec!["node_modules/pad"]),
        (format!("add {six} {extra}/a.py"), vec![&extra, &six]),
        (format!("add {types}"), vec![types]),
        (format!("rm {patch}"), vec!["node_modules/left-pad"]),
        ("rm -r node_modules/left-pad/dist".into(), vec!["node_modules/left-pad"]),
        // What test runs and declared installs do.
        ("add node_modules/.vitest/x node_modules/left-pad/node_modules/.cache/x".into(), vec![]),
        (format!("add {SITE}/__pycache__/six.pyc {SITE}/six-1.dist-info/RECORD"), vec![]),
        ("add node_modules/.package-lock.json node_modules/left-pad/built.node".into(), vec![]),
        ("cp -R node_modules new; rm -r node_modules; mv new node_modules".into(), vec![]),
        (format!("rm -r node_modules/left-pad; add {patch} node_modules/its-need/x.js"), vec![]),
        (format!("add {SITE}/yaml/a.py {SITE}/pyyaml-6.dist-info/METADATA"), vec![]),
        (format!("add {six} {SITE}/six-2.dist-info/METADATA"), vec![]),
        (format!("add {SITE}/space/yaml/a.py {SITE}/pyyaml-6.dist-info/METADATA"), vec![]),
        ("rm -r node_modules/left-pad/node_modules".into(), vec![]),
        (format!("rm -r {SITE}/space/part; echo six > requirements.txt"), vec![]),
    ] {
        let mut worktree = prepared(&project, "");
        let add = r#"add() { for it; do mkdir -p "${it%/*}"; echo new > "$it"; done; }"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{add}; {script}")]).current_dir(&worktree.path);
        assert!(shell.status().unwrap().success(), "{script}");
        let lost: Vec<_> = lost.into_iter().map(Path::new).collect();
        assert_eq!(worktree.loss().unwrap().deleted, lost, "{script}");
        worktree.remove().unwrap();
    }
}

#[test]
fn a_tracked_file_that_is_deleted_among_the_dependencies_is_work() {
    let project = with_packages();
    let file = "node_modules/left-pad/dist/x.js";
    git(&project.root, &["add", "-f", file]);
    let worktree = prepared(&project, "");
    fs::remove_file(worktree.path.join(file)).unwrap();
    assert_eq!(changed(&worktree), [file]);
    assert!(worktree.loss().unwrap().deleted.is_empty());
}

#[test]
fn a_file_that_only_the_users_version_of_a_package_has_is_not_missed() {
    let project = with_packages();
    let package = "node_modules/left-pad";
    let setup = format!("rm -r {package}; mkdir {package}; echo 2 > {package}/package.json");
    let worktree = prepared(&project, &format!("worktree.setup = '{setup}'"));
    write(&worktree.path, format!("{package}/built.node"), "new");
    assert_holds_no_work(&worktree);

    let project = with_packages();
    let worktree = prepared(&project, "");
    write(&project.root, format!("{package}/later.js"), "new");
    write(&worktree.path, format!("{package}/built.node"), "new");
    assert_holds_no_work(&worktree);
}

#[test]
fn dependencies_that_were_set_up_or_renewed_are_watched_from_then_on() {
    let project = with_packages();
    let patch = "node_modules/own/x.js";
    let setup = format!("mkdir -p node_modules/own; echo 1 > {patch}");
    let config = format!("[worktree]\ndependencies = false\nsetup = '{setup}'");
    let mut worktree = prepared(&project, &config);
    fs::hard_link(worktree.path.join(patch), project.outside.join("stored")).unwrap();
    assert_holds_no_work(&worktree);
    write(&worktree.path, patch, "2");
    assert_eq!(worktree.loss().unwrap().deleted, [Path::new(patch)]);
    worktree.remove().unwrap();

    let mut worktree = prepared(&project, "");
    write(&project.root, patch, "1");
    worktree.renew_dependencies(None, &|_| Ok(())).unwrap();
    write(&project.root, patch, "the user's");
    assert_holds_no_work(&worktree);
    write(&worktree.path, patch, "2");
    assert_eq!(worktree.loss().unwrap().deleted, [Path::new(patch)]);
}

#[test]
fn a_large_file_of_the_setup_commands_is_work_once_it_holds_something_else() {
    let project = Project::new(&[("a", "1")]);
    let mut worktree = prepared(&project, "worktree.setup = 'head -c 2000000 /dev/zero > large'");
    write(&worktree.path, "large", vec![0; 2_000_000]);
    assert_holds_no_work(&worktree);
    write(&worktree.path, "large", vec![1; 2_000_000]);
    assert_eq!(changed(&worktree), ["large"]);
    accept(&mut worktree);
    assert_eq!(files(&project.root), files(&worktree.path));
}

#[test]
fn what_a_killed_setup_command_made_is_not_work_but_a_later_edit_is() {
    let project = Project::new(&[(".gitignore", "*.log\n"), ("a", "1"), ("lock", "1")]);
    let mut worktree = planned(&project, "worktree.setup = 'true'");
    let killed = catch_unwind(AssertUnwindSafe(|| {
        worktree.noting_changes(|worktree| {
            for name in ["lock", "made", "made.log"] {
                write(&worktree.path, name, "2");
            }
            // Without the pulse, it would seem to have ended before this.
            thread::sleep(Duration::from_millis(1500));
            write(&worktree.path, "late", "2");
            thread::sleep(Duration::from_millis(500));
            panic!("nothing after this is done")
        })
    }));
    assert!(killed.is_err());
    thread::sleep(Duration::from_millis(1100));
    write(&worktree.path, "a", "2");
    write(&worktree.path, "mine.log", "");
    let worktree = prepared(&project, "worktree.setup = 'true'");
    assert_eq!(changed(&worktree), ["a"]);
    assert_eq!(worktree.loss().unwrap().deleted, [Path::new("mine.log")]);
}

#[test]
fn build_output_is_copied_only_if_that_is_free_or_asked_for() {
    for include in ["", "\u{feff}# Mine\r\n\r\n/target/\r\n.env\r\n!sub/.env\r\n"] {
        let project =
            Project::new(&[(".gitignore", "target\n.env\n"), ("Cargo.toml", ""), ("sub/a", "")]);
        for name in ["target/debug/app", ".env", "sub/.env"] {
            write(&project.root, name, "mine");
        }
        write(&project.root, ".worktreeinclude", include);
        let is_free = copy::is_free(&project.root.join("target"), &project.outside);
        let worktree = prepared(&project, "");
        let has =
            ["target/debug/app", ".env", "sub/.env"].map(|it| worktree.path.join(it).exists());
        assert_eq!(has, [is_free || !include.is_empty(), !include.is_empty(), false]);
        assert_holds_no_work(&worktree);
    }
}

#[test]
fn users_add_a_tool_or_turn_one_off() {
    let project = Project::new(&[(".gitignore", "deps\nnode_modules\n"), ("mix.exs", "")]);
    write(&project.root, "deps/where", project.root.to_str().unwrap());
    write(&project.root, "node_modules/a", "");
    let config = "[worktree.paths]\nnode.kind = 'source'\n\
        mix = { kind = 'dependencies', names = ['deps'], beside = ['mix.exs'], relocate = ['*'] }";
    let mut worktree = prepared(&project, config);
    assert_eq!(Path::new(&read(&worktree.path, "deps/where")), worktree.path);
    assert!(!worktree.path.join("node_modules").exists());

    worktree.remove().unwrap();
    assert!(!worktree.outside().exists());
    let config = format!("worktree.projects.'{}'.dependencies = false", project.root.display());
    assert!(planned(&project, &config).is_ready());
}

#[test]
fn links_lead_to_the_worktree_or_to_what_is_outside_the_project() {
    let project = Project::new(&[(".gitignore", "node_modules\n"), ("packages/a/x", "")]);
    let (root, modules) = (&project.root, project.root.join("node_modules"));
    write(&project.outside, "sibling/x", "");
    fs::create_dir(&modules).unwrap();
    symlink(root, project.outside.join("alias")).unwrap();
    symlink(root.join("packages/a"), root.join("tracked")).unwrap();
    commit(root, "Link");
    symlink("../packages/a", modules.join("relative")).unwrap();
    symlink(root.join("packages/a"), modules.join("absolute")).unwrap();
    symlink(project.outside.join("alias/packages/a"), modules.join("aliased")).unwrap();
    symlink("../../sibling", modules.join("sibling")).unwrap();
    symlink("../../node_modules", root.join("packages/a/node_modules")).unwrap();

    let worktree = prepared(&project, "");
    let real = |name: &str| worktree.path.join(name).canonicalize().unwrap();
    for name in
        ["tracked", "node_modules/relative", "node_modules/absolute", "node_modules/aliased"]
    {
        assert_eq!(real(name), worktree.path.join("packages/a"), "{name}");
    }
    assert_eq!(real("node_modules/sibling"), project.outside.join("sibling"));
    assert_eq!(real("packages/a/node_modules"), worktree.path.join("node_modules"));
    assert_holds_no_work(&worktree);
}

#[test]
fn an_environment_that_is_a_link_becomes_a_copy() {
    for (ignored, is_committed) in [(".venv", false), (".venv/", false), ("", true)] {
        let project = Project::new(&[(".gitignore", ignored), ("a", "1")]);
        let real = project.outside.join("environments/app");
        write(&real, "pyvenv.cfg", "");
        write(&real, "bin/tool", format!("#!{}/bin/python\n", real.display()));
        symlink(&real, project.root.join(".venv")).unwrap();
        if is_committed {
            commit(&project.root, "Link");
        }
        let before = files(&real);

        let mut worktree = prepared(&project, "");
        let copy = worktree.path.join(".venv");
        assert!(read(&copy, "bin/tool").contains(copy.to_str().unwrap()));
        let active = worktree.environment(&env(&[("VIRTUAL_ENV", real.to_str().unwrap())]));
        assert_eq!(active[OsStr::new("VIRTUAL_ENV")], copy);
        write(&copy, "bin/tool", "changed");
        write(&worktree.path, "a", "2");
        assert_eq!(changed(&worktree), ["a"]);
        accept(&mut worktree);
        assert_eq!(fs::read_link(project.root.join(".venv")).unwrap(), real);
        assert_eq!(files(&real), before);
        assert_eq!(changed(&worktree), [""; 0]);
        let deleted = vec![".venv/bin/tool".into()];
        assert_eq!(worktree.loss().unwrap(), Loss { deleted, ..Loss::default() });
    }
}

#[test]
fn what_git_does_not_ignore_needs_a_mark_to_be_overlooked() {
    let project = Project::new(&[("package.json", ""), ("vendored/node_modules/.bin/a", "")]);
    write(&project.root, "env/pyvenv.cfg", project.root.to_str().unwrap());
    let worktree = prepared(&project, "");
    assert_eq!(Path::new(&read(&worktree.path, "env/pyvenv.cfg")), worktree.path);
    let work = ["build/run.js", "fixture/node_modules/a.js", "vendored/node_modules/b.js"];
    for name in work.iter().chain(&["env/lib/a.py", "__pycache__/a.pyc", "out/CACHEDIR.TAG"]) {
        write(&worktree.path, name, "");
    }
    assert_eq!(changed(&worktree), work);
}

#[test]
fn what_the_setup_command_made_is_not_work_but_edits_to_it_are() {
    let tracked = [(".gitignore", "*.log\n"), ("lock", TEN), ("clash", "1\n"), ("gone", "")];
    let project = Project::new(&tracked);
    write(&project.root, "data", vec![b'x'; 2 << 20]);
    let setup = "ln -s /nowhere link; echo 11 >> lock; echo set-up > clash; rm gone; echo 1 > new; \
        echo 1 > a.log; cp data bulky; echo more >> data; git init -q clone";
    let mut worktree = prepared(&project, &format!("worktree.setup = '{setup}'"));
    assert_holds_no_work(&worktree);
    git(&worktree.path, &["add", "link", "lock", "gone"]);
    assert_holds_no_work(&worktree);

    write(&worktree.path, "lock", read(&worktree.path, "lock").replace("2\n", "two\n"));
    for name in ["clash", "gone", "new", "a.log"] {
        write(&worktree.path, name, "edited\n");
    }
    assert_eq!(changed(&worktree), ["clash", "gone", "lock", "new"]);
    write(&project.root, "link", "the user's");
    accept(&mut worktree);
    assert_eq!(read(&project.root, "lock"), TEN.replace("2\n", "two\n"));
    assert_eq!(["clash", "gone", "new"].map(|name| read(&project.root, name)), ["edited\n"; 3]);
    assert_eq!(read(&project.root, "link"), "the user's");
    assert_eq!(changed(&worktree), [""; 0]);
    assert_eq!(worktree.loss().unwrap(), Loss { deleted: vec!["a.log".into()], ..Loss::default() });
}

#[test]
fn links_that_the_setup_command_makes_to_the_users_files_become_copies() {
    let project = Project::new(&[(".gitignore", "node_modules/\n.env\ndata\n")]);
    for name in ["node_modules/a", ".env", "data/set"] {
        write(&project.root, name, "mine");
    }
    let before = files(&project.root);
    let link = format!("ln -s \"{}/$name\" $name", project.root.display());
    for clear in ["true", "rm -r node_modules"] {
        let setup = format!("{clear}; for name in node_modules .env data; do {link}; done");
        let mut worktree = prepared(&project, &format!("worktree.setup = '{setup}'"));
        assert_eq!(read(&worktree.path, ".env"), "mine");
        assert!(worktree.path.join("data").is_symlink());
        assert_holds_no_work(&worktree);
        write(&worktree.path, "node_modules/a", "changed");
        write(&worktree.path, ".env", "changed");
        worktree.remove().unwrap();
        assert_eq!(files(&project.root), before);
    }
}

#[test]
fn an_edit_between_two_tries_of_the_setup_command_is_work() {
    let project = Project::new(&[(".gitignore", "*.log\n"), ("a", "1")]);
    let mut worktree = planned(&project, "worktree.setup = 'touch first first.log; exit 3'");
    let failure = worktree.prepare(&|_| Ok(())).unwrap_err();
    assert_eq!(failure.to_string(), "the setup command failed: exit status 3");
    write(&worktree.path, "a", "2");
    write(&worktree.path, "mine.log", "");
    let worktree = prepared(&project, "worktree.setup = 'touch second second.log'");
    assert_eq!(changed(&worktree), ["a"]);
    assert_eq!(worktree.loss().unwrap().deleted, [Path::new("mine.log")]);
}

#[test]
fn a_copy_that_is_stopped_leaves_nothing_and_is_done_again() {
    let project = Project::new(&[(".gitignore", "node_modules\n")]);
    write(&project.root, "node_modules/a/x.js", "1");
    let mut worktree = planned(&project, "");
    let stop = |line: &str| if line.is_empty() { Ok(()) } else { bail!("stopped at {line}") };
    let error = worktree.prepare(&stop).unwrap_err().to_string();
    assert!(error.starts_with("stopped at Copying node_modules"), "{error}");
    assert!(!worktree.is_ready() && !worktree.path.join("node_modules").exists());
    assert_eq!(files(&prepared(&project, "").path), files(&project.root));
}

#[test]
fn variables_and_commands_name_the_worktree() {
    let project = Project::new(&[("a", "1")]);
    let worktree = prepared(&project, "worktree.variables.DATA.value = '{worktree}:{build}'");
    let (old, new) = (project.root.display(), worktree.path.display());
    let alias = project.outside.join("alias");
    symlink(&project.root, &alias).unwrap();
    let alias = alias.display();
    fs::create_dir(format!("{old} copy")).unwrap();
    let given = env(&[
        ("PATH", &format!("{old}/bin:{old} copy/bin:{alias}/tools:/bin")),
        ("PWD", &alias.to_string()),
    ]);
    let expected = env(&[
        ("PATH", &format!("{new}/bin:{old} copy/bin:{new}/tools:/bin")),
        ("PWD", &new.to_string()),
        ("DATA", &format!("{new}:{}", worktree.build_directories()[0].display())),
    ]);
    assert_eq!(worktree.environment(&given), expected);
    assert_eq!(worktree.environment(&expected), expected);

    let command = format!("'{old}/.venv/bin/python' {}/t", old.to_string().replace(' ', "\\ "));
    assert_eq!(worktree.relocate(&command), format!("'{new}/.venv/bin/python' {new}/t"));
}

#[test]
fn only_a_shared_target_directory_is_replaced() {
    let shared = "[build]\ntarget-dir = '/shared'\n";
    let inside = "[build]\ntarget-dir = 'out'\n";
    for (file, text, variable, is_replaced) in [
        ("my project/.cargo/config.toml", "", "", false),
        ("my project/.cargo/config.toml", inside, "", false),
        ("my project/.cargo/config.toml", shared, "out", false),
        ("my project/.cargo/config.toml", "", "/shared", true),
        ("my project/.cargo/config.toml", "", "../shared", true),
        ("my project/api/.cargo/config.toml", shared, "", true),
        (".cargo/config.toml", inside, "", true),
        ("home/.cargo/config.toml", inside, "", true),
        ("cargo/config.toml", shared, "", true),
    ] {
        let project = Project::new(&[]);
        write(&project.outside, file, text);
        write(&project.root, "Cargo.toml", "");
        commit(&project.root, "Start");
        let worktree = prepared(&project, "");
        let place = |name| project.outside.join(name).display().to_string();
        let given = [
            ("HOME", &*place("home")),
            ("CARGO_HOME", &place("cargo")),
            ("CARGO_TARGET_DIR", variable),
        ];
        let target = &worktree.environment(&env(&given))[OsStr::new("CARGO_TARGET_DIR")];
        let own = worktree.build_directories()[0].join("cargo");
        let expected = if is_replaced { own.as_os_str() } else { variable.as_ref() };
        assert_eq!(target, expected, "{file} {text} {variable}");
    }
}

#[test]
fn a_record_of_0_2_0_opens_as_a_worktree_that_is_ready() {
    let project = Project::new(&[(".gitignore", ".env\n"), ("a", "1")]);
    write(&project.root, ".env", "key");
    // As 0.2.0 left it, in the places of this test.
    let path = project.outside.join("state/worktrees/project-6c2344e7/work");
    git(&project.root, &["worktree", "add", "-q", "-b", "superterm/work", path.to_str().unwrap()]);
    write(&path, ".env", "key");
    let record = include_str!("../../../tests/e2e/fixtures/worktree-1.json")
        .replace(
            "/scratch/home/.local/state/superterm",
            project.outside.join("state").to_str().unwrap(),
        )
        .replace("/scratch/project", project.root.to_str().unwrap())
        .replace("ca164f8cce8289491ca06a1bedcf717f22a77c84", &git(&path, &["rev-parse", "HEAD"]));
    write(&project.outside, record_of(&path), record);

    let mut worktree = Worktree::at(&path).unwrap();
    assert!(worktree.is_ready());
    write(&path, "a", "2");
    write(&path, "__pycache__/a.pyc", "");
    accept(&mut worktree);
    assert_eq!(read(&project.root, "a"), "2");
    assert_holds_no_work(&worktree);
    assert!(fs::read_to_string(record_of(&path)).unwrap().contains("\"format\": 2"));
    assert_eq!(Worktree::at(&path).unwrap(), worktree);

    let settings = settings(&project, "worktree.setup = 'true'");
    assert!(worktree.preparing_script(&settings, Path::new("superterm")).unwrap().is_some());
}
