//! Starts the user's shell as a login shell, with our integration for bash, zsh and fish.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::catalog::{self, Agent, Catalog};
use super::pane::{Env, WIRING_VARIABLE};

const BASH: &str = "init.bash";
const FISH: &str = "init.fish";
/// Names the file of a shell's [`Secret`]. The shell removes it from its environment.
const SECRET_VARIABLE: &str = "SUPERTERM_SECRET_FILE";

const FILES: [(&str, &str); 3] = [
    (BASH, include_str!("../../assets/shell/init.bash")),
    (".zshenv", include_str!("../../assets/shell/init.zsh")),
    (FISH, include_str!("../../assets/shell/init.fish")),
];

/// The start-up files as names and texts, with the CLIs that have shims filled in.
pub(super) fn files() -> [(&'static str, String); 3] {
    FILES.map(|(name, text)| (name, text.replace("@CLIS@", &super::cli::names().join(" "))))
}

pub(super) struct Shell {
    argv: Vec<OsString>,
    kind: Kind,
}

enum Kind {
    Bash,
    /// macOS's /bin/bash, which reads no `$ENV`.
    AppleBash,
    Zsh,
    Fish,
    /// Has no integration, but is known to take `-l`.
    Login,
    Plain,
}

/// The language in which a shell can be given a script.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Bash,
    Zsh,
    Fish,
    Posix,
}

impl Shell {
    /// The one that a new shell pane runs.
    pub fn of_user(catalog: &Catalog, env: &Env) -> Self {
        Self::choose(catalog.get("shell").expect("the shell is built in"), &[], env)
    }

    pub fn program(&self) -> &Path {
        Path::new(&self.argv[0])
    }

    /// None for a shell whose language or options we do not know.
    pub fn dialect(&self) -> Option<Dialect> {
        match self.kind {
            Kind::Bash | Kind::AppleBash => Some(Dialect::Bash),
            Kind::Zsh => Some(Dialect::Zsh),
            Kind::Fish => Some(Dialect::Fish),
            Kind::Login => {
                let is_other = ["csh", "nu", "tcsh"].iter().any(|it| self.program().ends_with(it));
                (!is_other).then_some(Dialect::Posix)
            }
            Kind::Plain => None,
        }
    }

    /// The agent's command, else `$SHELL`, else the account's shell. With arguments it runs as given.
    pub fn choose(agent: &Agent, args: &[String], env: &Env) -> Self {
        let variable = |name: &str| env.get(OsStr::new(name)).map(OsString::as_os_str);
        let path = variable("PATH").unwrap_or_default();
        let find = |name: &OsStr| catalog::locate(name.to_str()?, path);
        let program = match agent.command.first() {
            Some(name) => find(name.as_ref()).unwrap_or_else(|| name.into()),
            None => variable("SHELL")
                .and_then(find)
                .or_else(|| find(&account_shell()?))
                .unwrap_or_else(|| PathBuf::from("/bin/sh")),
        };
        let mut argv = vec![program.clone().into_os_string()];
        argv.extend(agent.command.iter().skip(1).chain(args).map(OsString::from));
        let kind = if argv.len() > 1 { Kind::Plain } else { Kind::of(&program) };
        Self { argv, kind }
    }

    pub fn without_integration(self) -> Self {
        if self.is_integrated() { Self { kind: Kind::Login, ..self } } else { self }
    }

    pub fn is_integrated(&self) -> bool {
        !matches!(self.kind, Kind::Login | Kind::Plain)
    }

    /// The command line. `dir` holds [`files`].
    pub fn command(self, dir: &Path, env: &mut Env) -> Vec<OsString> {
        if self.is_integrated() {
            env.insert(SECRET_VARIABLE.into(), OsString::new());
        }
        // Our file gives the variable back its own value before it reads the user's files.
        let mut borrow = |name: &str, value: PathBuf| {
            let saved = OsString::from(format!("SUPERTERM_USER_{name}"));
            match env.insert(name.into(), value.into()) {
                Some(users) => env.insert(saved, users),
                None => env.remove(&saved),
            };
        };
        let options: Vec<OsString> = match self.kind {
            // A login bash ignores --rcfile, but in POSIX mode it reads $ENV and nothing else.
            Kind::Bash => {
                // Bash expands the value, so the directory's name cannot stand in it.
                borrow("ENV", format!("${WIRING_VARIABLE}/{BASH}").into());
                vec!["--login".into(), "--posix".into()]
            }
            Kind::AppleBash => vec!["--rcfile".into(), dir.join(BASH).into()],
            Kind::Zsh => {
                borrow("ZDOTDIR", dir.to_owned());
                vec!["-l".into()]
            }
            Kind::Fish => {
                vec!["-l".into(), "-C".into(), format!("source ${WIRING_VARIABLE}/{FISH}").into()]
            }
            Kind::Login => vec!["-l".into()],
            Kind::Plain => Vec::new(),
        };
        [self.argv, options].concat()
    }
}

/// The agents' programs that a shell could have as aliases or functions. They need no quoting.
pub(super) fn definable(catalog: &Catalog) -> Vec<String> {
    let mut programs = catalog.programs();
    programs.retain(|name| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    });
    programs
}

pub(super) fn random_text() -> anyhow::Result<String> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

/// What a shell signs its marks with. It travels in a file, which the shell empties, because an
/// environment is inherited and can be read for as long as its process lives.
pub struct Secret {
    pub text: String,
    file: TempPath,
}

impl Secret {
    /// Makes one if `env` is that of a shell with our integration. A shell also runs without.
    pub fn offer(env: &mut Env, catalog: &Catalog) -> Option<Self> {
        env.remove(OsStr::new(SECRET_VARIABLE))?;
        let dir = env.get(OsStr::new(WIRING_VARIABLE))?;
        let secret = Self::write(dir.as_ref(), catalog)
            .inspect_err(|error| tracing::warn!("commands are not recorded: {error:#}"))
            .ok()?;
        env.insert(SECRET_VARIABLE.into(), secret.file.as_os_str().into());
        Some(secret)
    }

    /// For the server's next program, which then owns the file.
    pub fn pass(&self) -> (String, PathBuf) {
        (self.text.clone(), self.file.to_path_buf())
    }

    pub fn receive((text, file): (String, PathBuf)) -> Option<Self> {
        Some(Self { text, file: TempPath::try_from_path(file).ok()? })
    }

    pub(super) fn file(&self) -> &Path {
        &self.file
    }

    /// After the secret come the names that the shell is to look for among its aliases.
    fn write(dir: &Path, catalog: &Catalog) -> anyhow::Result<Self> {
        let text = random_text()?;
        let mut file = tempfile::Builder::new().prefix("secret-").tempfile_in(dir)?;
        writeln!(file, "{text} {}", definable(catalog).join(" "))?;
        Ok(Self { text, file: file.into_temp_path() })
    }
}

impl Kind {
    fn of(program: &Path) -> Self {
        let mut magic = [0; 2];
        let read = File::open(program).and_then(|mut file| file.read_exact(&mut magic));
        if read.is_ok() && magic == *b"#!" {
            return Self::Plain;
        }
        match program.file_name().and_then(OsStr::to_str).unwrap_or("") {
            "bash" if cfg!(target_os = "macos") && program == Path::new("/bin/bash") => {
                Self::AppleBash
            }
            "bash" => Self::Bash,
            "zsh" => Self::Zsh,
            "fish" => Self::Fish,
            "sh" | "ash" | "csh" | "dash" | "ksh" | "mksh" | "nu" | "tcsh" | "yash" => Self::Login,
            _ => Self::Plain,
        }
    }
}

fn account_shell() -> Option<OsString> {
    let mut entry = std::mem::MaybeUninit::uninit();
    let mut strings = vec![0; 16 * 1024];
    let mut found: *mut libc::passwd = std::ptr::null_mut();
    let uid = rustix::process::getuid().as_raw();
    // SAFETY: every pointer is to a live local of the stated size. `found` is then null or points
    // to the filled `entry`, whose strings are null or end in NUL inside `strings`.
    let shell = unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        CStr::from_ptr(std::ptr::NonNull::new(found.as_ref()?.pw_shell)?.as_ptr())
    };
    Some(OsStr::from_bytes(shell.to_bytes()).to_owned())
}
