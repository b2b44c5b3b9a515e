//! The scripts in `dist/`, on small stand-ins. `tests/release/run` tests a real release.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use tempfile::TempDir;
use walkdir::WalkDir;

const SUPERTERM: &str = env!("CARGO_BIN_EXE_superterm");
const NOBODY: u32 = 65534;
/// What an install puts under its prefix.
const INSTALLED: [&str; 8] = [
    "bin/superterm",
    "share/bash-completion/completions/superterm",
    "share/doc/superterm/CHANGELOG.md",
    "share/doc/superterm/LICENSE",
    "share/doc/superterm/README.md",
    "share/fish/vendor_completions.d/superterm.fish",
    "share/man/man1/superterm.1",
    "share/zsh/site-functions/_superterm",
];

fn dist(script: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("dist").join(script))
}

/// What `command` prints, which must succeed.
#[track_caller]
fn passes(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn fails(command: &mut Command, reason: &str) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && errors.contains(reason), "{errors}");
}

/// The files under `dir`, in order.
fn files(dir: &Path) -> Vec<String> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.map(|file| file.path().strip_prefix(dir).unwrap().to_str().unwrap().into()).collect()
}

/// A folder of release files and a user's home, with spaces in their paths.
struct Machine {
    root: TempDir,
    release: PathBuf,
    home: PathBuf,
}

impl Machine {
    fn new() -> Self {
        let root = TempDir::with_prefix_in("superterm install ", "/tmp").unwrap();
        let (release, home) = (root.path().join("the release"), root.path().join("my home"));
        fs::create_dir(&home).unwrap();
        fs::set_permissions(root.path(), PermissionsExt::from_mode(0o755)).unwrap();
        fs::set_permissions(&home, PermissionsExt::from_mode(0o777)).unwrap();
        let machine = Self { root, release, home };
        machine.publish("1.0.0", "");
        machine
    }

    /// Packs a script that claims `version` if `guard` lets it, and leaves all else to superterm.
    fn publish(&self, version: &str, guard: &str) {
        let binary = self.root.path().join("stand-in");
        let script = format!(
            "#!/bin/sh\n{guard}\n[ \"$1\" = --version ] && echo superterm {version} && exit\n\
             exec \"$REAL\" \"$@\"\n"
        );
        fs::write(&binary, script).unwrap();
        let _ = fs::remove_dir_all(&self.release);
        passes(dist("package").arg(&self.release).arg(binary).env("REAL", SUPERTERM));
        fs::set_permissions(&self.release, PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// The name of the release's file that ends so.
    fn named(&self, ending: &str) -> String {
        files(&self.release).into_iter().find(|name| name.ends_with(ending)).unwrap()
    }

    fn archive(&self) -> PathBuf {
        self.release.join(self.named(".tar.gz"))
    }

    fn sums(&self) -> PathBuf {
        self.release.join("SHA256SUMS")
    }

    fn checksum(&self) -> String {
        let sums = fs::read_to_string(self.sums()).unwrap();
        sums.lines().find(|line| line.ends_with(".tar.gz")).unwrap()[..64].into()
    }

    /// The release's installer, never as root. Its temporary files go in the home too.
    fn installer(&self) -> Command {
        let mut command = Command::new("/bin/sh");
        command.arg(self.release.join("install.sh")).current_dir(&self.home).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", &self.home).env("TMPDIR", &self.home);
        if self.home.metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    #[track_caller]
    fn assert_has(&self, prefix: &str, version: &str) {
        assert_eq!(files(&self.home), INSTALLED.map(|file| format!("{prefix}/{file}")));
        let binary = self.home.join(prefix).join("bin/superterm");
        assert_eq!(passes(Command::new(binary).arg("--version")), format!("superterm {version}\n"));
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(files(&self.home), [""; 0]);
    }

    /// Serves the release on loopback, and gives the port.
    fn serve(&self) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, release) = (listener.local_addr().unwrap().port(), self.release.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let name = path.strip_prefix("/v1/");
                if let Some(name) = path.strip_prefix("/moved/") {
                    let location = format!("Location: http://127.0.0.1:{port}/v1/{name}");
                    write!(stream, "HTTP/1.0 302 Found\r\n{location}\r\n\r\n").unwrap();
                } else if let Some(mut file) =
                    name.and_then(|name| File::open(release.join(name)).ok())
                {
                    stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
                    io::copy(&mut file, &mut stream).unwrap();
                } else {
                    stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\nNo such file").unwrap();
                }
            }
        });
        port
    }
}

#[test]
fn a_folder_installs_the_binary_with_its_manual_and_completions() {
    let machine = Machine::new();
    let said = passes(machine.installer().arg(&machine.release));
    machine.assert_has(".local", "1.0.0");
    assert!(said.contains("my home/.local/bin") && !said.contains("session upgrade"), "{said}");
    for (file, arguments) in [
        (INSTALLED[1], "completions bash"),
        (INSTALLED[5], "completions fish"),
        (INSTALLED[6], "manual"),
        (INSTALLED[7], "completions zsh"),
    ] {
        let installed = fs::read_to_string(machine.home.join(".local").join(file)).unwrap();
        assert!(installed == passes(Command::new(SUPERTERM).args(arguments.split(' '))), "{file}");
    }
}

#[test]
fn a_local_archive_installs_under_any_prefix() {
    let machine = Machine::new();
    passes(machine.installer().args(["--prefix", "my $tools"]).arg(machine.archive()));
    machine.assert_has("my $tools", "1.0.0");

    let mut beside_it = machine.installer();
    beside_it.current_dir(&machine.release).arg(machine.named(".tar.gz"));
    assert!(passes(beside_it.arg("--prefix=~/my $tools/")).contains("session upgrade"));
    machine.assert_has("my $tools", "1.0.0");
}

#[test]
fn an_address_installs_the_archive_for_this_system() {
    let machine = Machine::new();
    let address = format!("http://127.0.0.1:{}/v1", machine.serve());
    let other = format!("{}  superterm-1.0.0-other-x86_64.tar.gz\n", "0".repeat(64));
    let sums = fs::read_to_string(machine.sums()).unwrap();
    fs::write(machine.sums(), &other).unwrap();
    fails(machine.installer().arg(&address), "lists no archive for");
    fails(machine.installer().arg(format!("{address}0")), "cannot read");
    machine.assert_untouched();

    fs::write(machine.sums(), other + &sums).unwrap();
    passes(machine.installer().arg(format!("{address}/")));
    machine.assert_has(".local", "1.0.0");

    machine.publish("2.0.0", "");
    passes(machine.installer().arg(format!("{address}/{}", machine.named(".tar.gz"))));
    machine.assert_has(".local", "2.0.0");
}

#[test]
fn plain_http_from_elsewhere_needs_a_given_checksum() {
    let machine = Machine::new();
    // Loopback, in a spelling that the installer does not know.
    let address = format!("http://127.1:{}/v1", machine.serve());
    fails(machine.installer().arg(&address), "is not encrypted");
    machine.assert_untouched();
    passes(machine.installer().args([&address, "--sha256", &machine.checksum()]));
    machine.assert_has(".local", "1.0.0");
}

#[test]
fn no_downloader_is_redirected_to_plain_http() {
    let machine = Machine::new();
    let address = format!("http://127.0.0.1:{}", machine.serve());
    let programs: Vec<_> = fs::read_dir("/usr/bin").unwrap().flatten().collect();
    let downloaders =
        ["curl", "wget"].map(|name| programs.iter().find(|it| it.file_name() == name));
    assert!(downloaders.iter().any(Option::is_some));
    for downloader in downloaders.into_iter().flatten() {
        // A PATH with this one alone.
        let folder = machine.root.path().join(downloader.file_name());
        fs::create_dir(&folder).unwrap();
        let is_other = |name| name != downloader.file_name() && (name == "curl" || name == "wget");
        for program in programs.iter().filter(|it| !is_other(it.file_name())) {
            std::os::unix::fs::symlink(program.path(), folder.join(program.file_name())).unwrap();
        }
        let install = |path: &str| {
            let mut installer = machine.installer();
            installer.env("PATH", &folder).arg(format!("{address}/{path}"));
            installer
        };
        fails(&mut install("moved"), "cannot read");
        passes(&mut install("v1"));
    }
}

#[test]
fn a_wrong_checksum_installs_nothing() {
    let machine = Machine::new();
    let wrong = "0".repeat(64);
    fails(machine.installer().arg(machine.archive()).args(["--sha256", &wrong]), &wrong);
    // Tar would still unpack it.
    File::options().append(true).open(machine.archive()).unwrap().write_all(&[0]).unwrap();
    fails(machine.installer().arg(&machine.release), &format!("not {}", machine.checksum()));
    machine.assert_untouched();
}

#[test]
fn a_missing_checksum_installs_nothing_until_one_is_given() {
    let machine = Machine::new();
    let checksum = machine.checksum();
    fs::write(machine.sums(), format!("{checksum}  another.tar.gz\n")).unwrap();
    fails(machine.installer().arg(machine.archive()), "has no checksum for");
    fs::remove_file(machine.sums()).unwrap();
    fails(machine.installer().arg(machine.archive()), "or give --sha256");
    fails(machine.installer().arg(machine.archive()).args(["--sha256", ""]), "needs a value");
    machine.assert_untouched();

    passes(machine.installer().arg(machine.archive()).args(["--sha256", &checksum.to_uppercase()]));
    machine.assert_has(".local", "1.0.0");
}

#[test]
fn a_new_version_takes_the_name_and_leaves_the_running_file_whole() {
    let machine = Machine::new();
    passes(machine.installer().arg(&machine.release));
    let running = File::open(machine.home.join(".local/bin/superterm")).unwrap();
    machine.publish("2.0.0", "");
    assert!(passes(machine.installer().arg(&machine.release)).contains("session upgrade"));
    machine.assert_has(".local", "2.0.0");
    assert!(io::read_to_string(running).unwrap().contains("superterm 1.0.0"));
}

#[test]
fn a_binary_that_does_not_run_here_leaves_the_old_one() {
    let machine = Machine::new();
    passes(machine.installer().arg(&machine.release));
    machine.publish("2.0.0", "[ -n \"$REAL\" ] || exit 1");
    fails(machine.installer().arg(&machine.release), "does not run here");
    machine.assert_has(".local", "1.0.0");
}

#[test]
fn bad_arguments_are_named() {
    let machine = Machine::new();
    fails(&mut machine.installer(), "Usage:");
    fails(machine.installer().arg("--force"), "--force is no option");
    fails(machine.installer().args(["one", "two"]), "give one release");
    fails(machine.installer().arg("superterm.deb"), "is for apt");
    fails(machine.installer().args(["gone.tar.gz", "--sha256=0"]), "cannot read ./gone.tar.gz");

    let closed = machine.home.join("closed");
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, PermissionsExt::from_mode(0o555)).unwrap();
    fails(machine.installer().arg(&machine.release).arg("--prefix").arg(closed), "cannot write in");
    machine.assert_untouched();
}

#[test]
fn another_superterm_earlier_on_the_path_is_pointed_out() {
    let machine = Machine::new();
    let path = format!("{}/.local/bin:/usr/bin:/bin", machine.home.display());
    let install =
        |prefix| passes(machine.installer().arg(&machine.release).arg(prefix).env("PATH", &path));
    assert!(!install("--prefix=.local").contains("PATH"));
    assert!(install("--prefix=other").contains(".local/bin/superterm first"));
}

#[cfg(target_os = "linux")]
mod linux {
    use super::*;

    fn shell(dir: &Path, script: &str) -> String {
        passes(Command::new("sh").args(["-ec", script]).current_dir(dir))
    }

    #[test]
    fn the_deb_has_debians_paths_and_needs_only_glibc() {
        let machine = Machine::new();
        machine.publish("1.0.0-rc.1", "");
        let read = |script| shell(&machine.release, script);
        assert_eq!(read("sha256sum --check SHA256SUMS").lines().count(), 3);
        assert_eq!(read("ar t *.deb"), "debian-binary\ncontrol.tar.gz\ndata.tar.gz\n");

        let control = read("ar p *.deb control.tar.gz | tar -xzO ./control");
        for field in ["Version: 1.0.0~rc.1", "Depends: libc6 (>= 2.28)"] {
            assert!(control.lines().any(|line| line == field), "{control}");
        }
        let listing = read("ar p *.deb data.tar.gz | tar -tvz");
        for (mode, file) in [
            ("drwxr-xr-x", "./"),
            ("-rwxr-xr-x", "./usr/bin/superterm"),
            ("-rw-r--r--", "./usr/share/doc/superterm/copyright"),
            ("-rw-r--r--", "./usr/share/man/man1/superterm.1.gz"),
            ("-rw-r--r--", "./usr/share/zsh/vendor-completions/_superterm"),
        ] {
            let line = listing.lines().find(|line| line.ends_with(file)).unwrap_or_default();
            assert!(line.starts_with(&format!("{mode} 0/0 ")), "{file} in {listing}");
        }
    }

    /// `dist/check`, on a program in `dir` that takes a symbol of `version` from `library`.
    fn check(dir: &Path, library: &str, version: &str, flags: &str) -> Command {
        fs::write(dir.join("library.c"), "void called(void) {}").unwrap();
        fs::write(dir.join("program.c"), "void called(void); void _start(void) { called(); }")
            .unwrap();
        fs::write(dir.join("versions"), format!("{version} {{ called; }};")).unwrap();
        let script = format!(
            "cc -nostdlib -shared library.c -Wl,--version-script=versions,-soname={library} -o lib
             cc -nostdlib program.c ./lib {flags} -o program"
        );
        shell(dir, &script);
        let mut command = dist("check");
        command.arg(dir.join("program"));
        command
    }

    #[test]
    fn a_binary_that_needs_more_than_the_oldest_glibc_is_refused() {
        let dir = TempDir::new().unwrap();
        let dir = dir.path();
        for old in ["GLIBC_2.2.5", "GLIBC_2.9", "GLIBC_2.28"] {
            passes(&mut check(dir, "libc.so.6", old, ""));
        }
        for new in ["GLIBC_2.29", "GLIBC_2.100", "GLIBC_ABI_DT_RELR", "GLIBC_PRIVATE"] {
            fails(&mut check(dir, "libm.so.6", new, ""), &format!("needs {new},"));
        }
        for library in ["libz.so.1", "libgcc_s.so.1"] {
            fails(&mut check(dir, library, "V_1", ""), &format!("needs {library},"));
        }
        fails(
            &mut check(dir, "libc.so.6", "GLIBC_2.9", "-Wl,-rpath,/built"),
            "libraries in /built",
        );
        fails(dist("check").arg(dir.join("versions")), "is not a Linux program");
    }
}
