//! Settings of the whole system, for a test that must not touch the machine's own.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

const INSIDE: &str = "SUPERTERM_TEST_OWN_ETC";

/// Covers `/etc` with a writable folder of links to its entries, less the agents' settings.
const COVER: &str = r#"mount -t tmpfs tmpfs "$0" && mkdir "$0/.real" && mount --rbind /etc "$0/.real" &&
    for entry in /etc/*; do
        name=${entry##*/}
        case $name in claude-code | codex) continue ;; esac
        if [ -h "$entry" ]; then cp -P "$entry" "$0"; else ln -s ".real/$name" "$0/$name"; fi
    done && mount --rbind "$0" /etc && exec "$@""#;

/// An `/etc` that only this process and its children see.
pub struct Etc(());

impl Etc {
    /// Runs the calling test again, in namespaces of its own, where it then calls `test`.
    pub fn private(test: impl FnOnce(Etc)) {
        if env::var_os(INSIDE).is_some() {
            assert!(Path::new("/etc/.real").is_dir());
            return test(Etc(()));
        }
        let folder = tempfile::tempdir().unwrap();
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--mount", "sh", "-c", COVER]).arg(folder.path());
        again.arg(env::current_exe().unwrap()).env(INSIDE, "1");
        again.args(["--include-ignored", "--exact", thread::current().name().unwrap()]);
        let output = again.output().unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
    }

    /// Makes `folder` hold only these files, each a name and a text.
    pub fn fill(&self, folder: &str, files: &[(&str, &str)]) {
        let folder = Path::new("/etc").join(folder);
        assert!(!folder.is_symlink());
        fs::remove_dir_all(&folder).ok();
        for (name, text) in files {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), text).unwrap();
        }
    }
}
