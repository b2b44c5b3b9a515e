//! The one policy that holds a run's commands or a check, whatever enforces it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::caches::Cache;
use super::keeper::Shared;
use super::keys::{self, Keys};
use super::known::{KNOWN, Places};
use super::relay::is_relay;
use super::rules::{Access, Rules, real};
use super::settings::{Vetted, Vetting};
use super::upstream::PROXIES;
use super::{Grant, Means, Network, StandIn};
use crate::agent::headless::homes;
use crate::pty::env::Env;
use crate::store;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub means: Means,
    /// The commands' `TMPDIR`.
    pub scratch: PathBuf,
    /// The run's own files of confinement. Commands can write only [`Self::fresh`] in it.
    pub(super) private: PathBuf,
    pub(super) rules: Rules,
    pub(super) caches: Vec<Cache>,
    pub(super) stand_in: Option<StandIn>,
    pub(super) network: Network,
    /// All that can be reached unless the network is open.
    pub(super) hosts: Vec<String>,
    /// The home directories, and the user's runtime directory.
    pub(super) users_folders: Vec<PathBuf>,
    /// The folders that programs are started from.
    pub(super) path: Vec<PathBuf>,
    pub(super) writes: bool,
    pub(super) closes_home: bool,
    pub(super) keys: Keys,
    pub(super) allowed_variables: Vec<String>,
    /// The names of the run's variables that commands do not get.
    pub(super) withheld: Vec<String>,
    /// The variables that name copies of settings without their keys.
    copies: BTreeMap<String, PathBuf>,
    /// Closed files, each with the copy that namespaces show in its place.
    pub(super) replaced: Vec<(PathBuf, PathBuf)>,
}

/// What a policy is made from.
pub(super) struct Terms<'a> {
    pub grant: &'a Grant,
    pub env: &'a Env,
    /// A real path.
    pub directory: &'a Path,
    /// False for `read-only`.
    pub writes: bool,
    pub means: Means,
    pub scratch: &'a Path,
    pub private: &'a Path,
}

impl Policy {
    /// This blocks, and writes in the private directory.
    pub(super) fn new(terms: Terms) -> Result<Self> {
        let Terms { grant, env, directory, writes, means, scratch, private } = terms;
        let places = Places::new(env, grant.home.as_deref());
        let registries = KNOWN.registries.iter().filter(|_| grant.network == Network::Registries);
        let users_folders = [places.homes.clone(), places.named_by("XDG_RUNTIME_DIR")].concat();
        let mut policy = Self {
            means,
            scratch: scratch.into(),
            private: private.into(),
            rules: Rules::default(),
            caches: Cache::all(&places, directory),
            stand_in: grant.stand_in.clone(),
            network: grant.network,
            hosts: grant.hosts.iter().chain(registries).cloned().collect(),
            users_folders: users_folders.iter().map(|path| real(path)).collect(),
            path: places.named_by("PATH"),
            writes,
            closes_home: grant.closes_home,
            keys: KNOWN.keys.clone(),
            allowed_variables: grant.variables.clone(),
            withheld: Vec::new(),
            copies: BTreeMap::new(),
            replaced: Vec::new(),
        };
        // Links in the directory are the agent's, so they must not decide what is opened.
        policy.path.retain(|path| !path.starts_with(directory) && path.to_str().is_some());
        store::create_private(&policy.fresh())?;
        store::create_private(&policy.copies_folder())?;

        let settings = Vetting {
            places: &places,
            keys: &KNOWN.keys,
            opened: &grant.readable,
            folder: &policy.copies_folder(),
            vetted: Vetted::default(),
        }
        .run()?;
        if grant.closes_home {
            policy.close_home(&places, settings.found);
        }
        policy.close_credentials(&places);
        for (file, copy) in settings.closed {
            policy.rules.close(&file);
            policy.replaced.extend(copy.map(|copy| (file, copy)));
        }
        policy.copies = settings.variables;
        if writes {
            // A repository of dotfiles is worked on like any other.
            policy.rules.reopen_inside(directory);
        }
        for path in grant.closed.iter().map(PathBuf::as_path).chain([private]) {
            policy.rules.close(path);
        }
        for folder in homes::guarded(env) {
            // Skills come with scripts and references.
            policy.rules.open(&folder.join("skills"), Access::Read);
        }
        policy.open_what_work_needs(grant, directory);

        let is_usable = |cache: &Cache| {
            policy.rules.access(&cache.path) == Access::Read && cache.path.to_str().is_some()
        };
        policy.caches = policy.caches.iter().filter(|cache| is_usable(cache)).cloned().collect();
        for cache in policy.caches.iter().filter(|_| means.confines()) {
            cache.link_into(&policy.fresh(), means.namespaces)?;
        }
        Ok(policy)
    }

    fn close_home(&mut self, places: &Places, settings: Vec<PathBuf>) {
        for home in &places.homes {
            self.rules.close(home);
        }
        let caches = self.caches.iter().map(|cache| cache.path.clone());
        let usual_caches = KNOWN.caches.iter().flat_map(|cache| places.find(&cache.path));
        // A program in PREFIX/bin has its libraries in PREFIX/lib, or beside `.bin` in npm's case.
        let beside = self.path.iter().flat_map(|folder| {
            let prefix = folder.parent().unwrap_or(folder);
            let modules = Some(prefix.to_owned()).filter(|_| prefix.ends_with("node_modules"));
            ["lib", "lib64", "libexec", "include", "pyvenv.cfg"]
                .map(|name| prefix.join(name))
                .into_iter()
                .chain(modules)
        });
        let toolchains = places.find_all(&KNOWN.toolchains).into_iter().chain(beside);
        for path in toolchains.chain(caches).chain(usual_caches).chain(settings) {
            if !self.users_folders.contains(&real(&path)) {
                self.rules.open(&path, Access::Read);
            }
        }
    }

    fn close_credentials(&mut self, places: &Places) {
        let mut closed = places.find_all(&KNOWN.credentials);
        closed.extend(homes::guarded(places.env));
        for home in &places.homes {
            closed.extend(homes::guarded(&Env::from([("HOME".into(), home.into())])));
        }
        for (name, value) in places.env {
            if self.withholds(name, value) && !self.replaces(name) {
                self.withheld.push(name.to_string_lossy().into());
                let file = Path::new(value);
                closed.extend((file.is_absolute() && file.is_file()).then(|| file.to_owned()));
            }
        }
        for path in closed {
            self.rules.close(&path);
            // Dotfile managers keep the file elsewhere, and a link here.
            for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_symlink()) && entry.path().is_file() {
                    self.rules.close(&entry.path());
                }
            }
        }
    }

    fn open_what_work_needs(&mut self, grant: &Grant, directory: &Path) {
        for folder in &self.path {
            // Some CLIs keep helpers in their own folder, as in ~/.pi/agent/bin.
            let target = real(folder);
            let is_itself_closed = self.rules.iter().any(|(path, _)| path == target);
            if !is_itself_closed {
                self.rules.open(folder, Access::Read);
            }
        }
        for path in &grant.readable {
            self.rules.open(path, Access::Read);
        }
        if let Some(stand_in) = &grant.stand_in {
            for checkout in &stand_in.checkouts {
                // One that holds the worktree is the home directory, which builds cannot do without.
                if !stand_in.worktree.starts_with(checkout) {
                    self.rules.set(checkout, Access::Closed);
                    let opened: Vec<_> =
                        self.rules.inside(checkout).map(|(path, _)| path.to_owned()).collect();
                    for path in opened {
                        self.rules.set(path, Access::Closed);
                    }
                }
            }
            self.rules.open(&stand_in.repository, Access::Read);
            self.rules.open(&stand_in.worktree, Access::Read);
        }
        let access = if self.writes { Access::Write } else { Access::Read };
        self.rules.set(directory, access);
        for path in &grant.writable {
            self.rules.open(path, access);
        }
        self.rules.set(self.scratch.clone(), Access::Write);
        self.rules.set(self.fresh(), Access::Write);
        self.rules.set(self.copies_folder(), Access::Read);
        for path in &grant.protected {
            self.rules.protect(path);
        }
        self.rules.pin_holes();
    }

    /// What confined commands may do with the file that `path` leads to. This blocks.
    pub fn access(&self, path: &Path) -> Access {
        self.rules.access(&real(path))
    }

    /// Real paths, each with the access to all below it. The most specific counts, and comes last.
    /// Not all of them exist.
    pub fn rules(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.rules.iter()
    }

    /// Whether commands are kept from a variable because it holds a key.
    pub fn withholds(&self, name: &OsStr, value: &OsStr) -> bool {
        // With no list of hosts to get around, a relay is their way to the user's proxy.
        let is_their_proxy = is_relay(value) && !self.limits_network();
        self.keys.is_in_variable(name, value)
            && !is_their_proxy
            && !keys::matches(&self.allowed_variables, &name.to_string_lossy())
    }

    /// Whether commands get our proxy in this variable, whatever it held.
    pub fn replaces(&self, name: &OsStr) -> bool {
        self.limits_network() && PROXIES.iter().any(|proxy| name == *proxy)
    }

    /// Whether commands reach only the listed hosts.
    pub fn limits_network(&self) -> bool {
        let Means { namespaces, loopback, seatbelt, .. } = self.means;
        self.network != Network::Open && (namespaces || loopback || seatbelt)
    }

    fn copies_folder(&self) -> PathBuf {
        self.private.join("settings")
    }

    /// Where replacements for the user's caches are.
    pub(super) fn fresh(&self) -> PathBuf {
        self.private.join("fresh")
    }

    /// What a command gets in the place of `env`.
    pub(super) fn environment(&self, mut env: Env, shared: &Shared) -> Env {
        let mut spoils_git = false;
        env.retain(|name, value| {
            let is_withheld = self.withholds(name, value);
            spoils_git |= is_withheld && name.to_string_lossy().starts_with("GIT_CONFIG_");
            !is_withheld
        });
        if spoils_git {
            // Git refuses to start if one of the numbered settings is missing.
            env.remove(OsStr::new("GIT_CONFIG_COUNT"));
        }
        let mut set = |name: &str, value: &OsStr| _ = env.insert(name.into(), value.into());
        KNOWN.temporary.iter().for_each(|name| set(name, self.scratch.as_ref()));
        for (variable, copy) in &self.copies {
            set(variable, copy.as_ref());
        }
        for cache in &self.caches {
            let has_layer = shared.covers(&cache.path);
            if let Some((variable, folder)) = cache.setting(has_layer, &self.fresh()) {
                set(variable, folder.as_ref());
            }
        }

        // Java takes neither its temporary folder nor a proxy from the usual variables.
        let mut java = Vec::new();
        if !self.means.namespaces {
            java.push(format!("-Djava.io.tmpdir={}", self.scratch.display()));
        }
        if let Some(port) = shared.proxy_port.filter(|_| self.limits_network()) {
            for name in PROXIES {
                set(name, format!("http://127.0.0.1:{port}").as_ref());
            }
            for name in ["NO_PROXY", "no_proxy"] {
                set(name, "localhost,127.0.0.1,::1".as_ref());
            }
            if !self.hosts.is_empty() {
                java.extend(["http", "https"].map(|scheme| {
                    format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}")
                }));
            }
        }
        for option in java {
            let options: &mut OsString = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
            options.push(if options.is_empty() { option } else { format!(" {option}") });
        }
        env
    }

    pub(super) fn save(&self, file: &Path) -> Result<()> {
        fs::write(file, serde_json::to_vec(self)?)
            .with_context(|| format!("cannot write {}", file.display()))
    }

    pub(super) fn load(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(file)?)?);
        read().with_context(|| format!("cannot read {}", file.display()))
    }
}
