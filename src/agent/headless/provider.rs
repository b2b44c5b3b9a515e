//! The provider and the model that a project's own settings choose for a run.
//!
//! They decide where the code goes, and can name a program that the CLI runs unconfined. So they
//! count only in a checkout of the user's that the CLI trusts, and only as the user has left them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Site, files};
use crate::agent::confine::may_have_written;
use crate::protocol::run::{Cause, Failure, Permission};
use crate::{git, store};

/// In the state directory. For each settings file, it has the digests of what was last taken from it.
const TAKEN: &str = "providers-1";

/// Settings by name.
pub type Choice = BTreeMap<String, Value>;

/// What is at stake if a run goes without a setting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// The code would go to another provider or account.
    Provider,
    /// The provider needs it, but it chooses none, like a region.
    Detail,
    /// The same provider would answer in another way.
    Preference,
}

/// How one CLI reads a project's settings.
pub trait ProjectSettings {
    /// Its files for `project`. A later one overrides an earlier one.
    fn files(&self, project: &Project) -> Vec<PathBuf>;

    /// The settings in a file's `text` that have a weight. None if it cannot be parsed.
    fn choice_in(&self, text: &str) -> Option<Choice>;

    fn weight(&self, name: &str) -> Option<Weight>;

    /// Whether the setting `name` bears on the provider that `merged`, the whole choice, selects.
    fn applies(&self, _name: &str, _merged: &Choice) -> bool {
        true
    }

    /// Whether the user has told the CLI to trust `project`.
    fn is_trusted(&self, site: &Site, project: &Project) -> Result<bool>;
}

/// A directory in which a CLI may start, with the checkouts that it belongs to.
pub struct Project {
    pub directory: PathBuf,
    /// The top of its checkout. None outside git.
    pub root: Option<PathBuf>,
    /// The top of the main checkout, if its own is a linked worktree.
    pub main: Option<PathBuf>,
}

impl Project {
    /// The one that the run works in.
    pub fn of_run(site: &Site) -> Self {
        let directory = site.directory.clone();
        match &site.survey {
            Some(survey) => Self { directory, root: Some(survey.top.clone()), main: None },
            None => Self::at(directory),
        }
    }

    /// The one in which the user's pane would be. None on a host, and for a clone of superterm's.
    pub fn of_user(site: &Site) -> Option<Self> {
        let grant = &site.spec.grant;
        let ours = grant.own_directories(&site.spec.env).ok().filter(|_| site.survey.is_none())?;
        let behind: Vec<_> = match &grant.stand_in {
            Some(stand_in) => {
                let inside = site.directory.strip_prefix(&stand_in.worktree).unwrap_or("".as_ref());
                let same = |top: &PathBuf| Some(top.join(inside)).filter(|it| it.is_dir());
                stand_in.checkouts.iter().map(|top| same(top).unwrap_or(top.clone())).collect()
            }
            None => vec![site.directory.clone()],
        };
        let mut real =
            site.spec.about.iter().chain(&behind).filter_map(|it| it.canonicalize().ok());
        real.find(|directory| !ours.iter().any(|own| directory.starts_with(own))).map(Self::at)
    }

    fn at(directory: PathBuf) -> Self {
        let root = git::root(&directory).map(Path::to_owned);
        let main = || {
            let own = git::git_dir(root.as_ref()?)?;
            let common =
                files::read_text(&own.join("commondir")).ok().filter(|it| !it.is_empty())?;
            let common = own.join(common.trim()).canonicalize().ok()?;
            common.parent().filter(|_| common.ends_with(".git")).map(Path::to_owned)
        };
        Self { main: main(), directory, root }
    }

    /// Its directory and those above it, up to the top of its checkout.
    pub fn levels(&self) -> impl Iterator<Item = &Path> {
        let top = self.root.as_ref().unwrap_or(&self.directory);
        self.directory.ancestors().take_while(move |level| level.starts_with(top))
    }
}

/// What the project chooses for the run. `own` is what the user's own settings choose. It fails if
/// a file that cannot be trusted chooses a provider that no trusted one does.
pub fn choose(site: &Site, cli: &impl ProjectSettings, own: &Choice) -> Result<Choice> {
    let mut chosen = Choice::new();
    // There the CLI reads the project's settings by itself, and nothing is known of its trust.
    if site.survey.is_some() && site.spec.permission == Permission::Full {
        return Ok(chosen);
    }
    let mut merged = own.clone();
    let (mut trusted, mut doubted) = (Vec::new(), Vec::new());
    let mut seen = Vec::new();
    let users = Project::of_user(site);
    let projects = users.iter().map(|it| (it, true));
    for (project, is_users) in projects.chain([(&Project::of_run(site), false)]) {
        for file in cli.files(project) {
            if seen.contains(&file) {
                continue;
            }
            seen.push(file.clone());
            let mut found = read(site, cli, &file)?;
            let below = if is_users { &merged } else { own };
            // To turn off what is not on chooses nothing.
            found.retain(|name, value| {
                cli.weight(name) != Some(Weight::Provider)
                    || is_on(value)
                    || below.get(name).is_some_and(is_on)
            });
            if is_users && (found.is_empty() || cli.is_trusted(site, project)?) {
                merged.extend(found.clone());
                trusted.push((file, found));
            } else {
                doubted.extend(found.into_iter().map(|setting| (setting, file.clone(), is_users)));
            }
        }
    }
    let mut vouched: Vec<_> = own.clone().into_iter().collect();
    for (file, found) in trusted {
        let found = as_the_user_left_it(site, cli, &file, found, &merged)?;
        vouched.extend(found.clone());
        chosen.extend(found);
    }
    let is_unmet = |setting: &(String, Value)| {
        cli.weight(&setting.0) == Some(Weight::Provider) && !vouched.contains(setting)
    };
    match doubted.into_iter().find(|(setting, ..)| is_unmet(setting)) {
        Some(((name, _), file, is_users)) => Err(untrusted(site, &file, &name, is_users).into()),
        None => Ok(chosen),
    }
}

/// Whether `value` is anything but empty, 0 or false.
pub fn is_on(value: &Value) -> bool {
    let text = value.as_str().map_or_else(|| value.to_string(), |it| it.trim().to_lowercase());
    !["", "0", "false", "null"].contains(&text.as_str())
}

/// Fails if a confined run may have written, or this one could write, a `file` that a setting names.
pub fn ensure_unwritten(site: &Site, file: &Path, setting: &str) -> Result<()> {
    let real = file.canonicalize()?;
    if site.writable.iter().any(|root| file.starts_with(root) || real.starts_with(root)) {
        let message = format!(
            "The project's {setting} uses {}, which this run could change and so lift its own limits.",
            file.display()
        );
        let remedy = "Work in a worktree, or move that file out of the project.";
        bail!(Failure::new(Cause::Policy, message, remedy));
    }
    if may_have_written(&state_of(site)?, file)? {
        bail!(changed(file, &format!("{}, which the project's {setting} uses,", file.display())));
    }
    Ok(())
}

fn state_of(site: &Site) -> Result<PathBuf> {
    let state = site.spec.grant.state_directory(&site.spec.env)?;
    Ok(state.canonicalize().unwrap_or(state))
}

fn read(site: &Site, cli: &impl ProjectSettings, file: &Path) -> Result<Choice> {
    // The CLI passes over a file that it cannot read, too.
    let text = site.read_text(file).unwrap_or_default();
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    match cli.choice_in(&text) {
        Some(choice) => Ok(choice),
        None if words.any(|word| cli.weight(word) == Some(Weight::Provider)) => {
            let message = format!("{} chooses a provider, but cannot be parsed.", file.display());
            bail!(Failure::new(Cause::Policy, message, "Mend the file."))
        }
        None => Ok(Choice::new()),
    }
}

/// What was `found` in `file` and applies to `merged`, unless a confined run may have made it differ
/// from what was last taken. A preference of that kind is left out, and anything else fails.
fn as_the_user_left_it(
    site: &Site,
    cli: &impl ProjectSettings,
    file: &Path,
    mut found: Choice,
    merged: &Choice,
) -> Result<Choice> {
    let state = state_of(site)?;
    let record = state.join(TAKEN).join(files::digest(&file.to_string_lossy()));
    let mut before: BTreeMap<String, String> =
        serde_json::from_str(&files::read_text(&record)?).unwrap_or_default();
    found.retain(|name, _| cli.applies(name, merged));
    before.retain(|name, _| cli.applies(name, merged));
    let digest = |value: &Value| format!("{:x}", Sha256::digest(value.to_string()));
    let now: BTreeMap<_, _> = found.iter().map(|(name, it)| (name.clone(), digest(it))).collect();
    if now == before {
        return Ok(found);
    }
    // Another folder may have been moved to the place of the file's.
    let folder = file.parent().filter(|folder| is_newer(folder, file));
    let mut is_suspect = may_have_written(&state, file)?;
    is_suspect |= folder.map_or(Ok(false), |folder| may_have_written(&state, folder))?;
    if !is_suspect {
        store::create_private(&state.join(TAKEN))?;
        store::replace_file(&record, &serde_json::to_vec(&now)?)?;
        return Ok(found);
    }
    for name in now.keys().chain(before.keys()).filter(|it| now.get(*it) != before.get(*it)) {
        if cli.weight(name) != Some(Weight::Preference) {
            bail!(changed(file, &format!("{name} in {}", file.display())));
        }
        found.remove(name);
    }
    Ok(found)
}

fn is_newer(one: &Path, other: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let time = |path: &Path| path.symlink_metadata().map(|it| (it.ctime(), it.ctime_nsec())).ok();
    time(one) > time(other)
}

fn changed(file: &Path, what: &str) -> Failure {
    let there = file.ancestors().find(|path| path.exists()).unwrap_or(file);
    let remedy = format!(
        "Look it over. If it is right, run `touch {}` while no task works there.",
        there.display()
    );
    let message = format!("{what} changed while a confined run could write there.");
    Failure::new(Cause::Policy, message, remedy)
}

fn untrusted(site: &Site, file: &Path, name: &str, is_users: bool) -> Failure {
    let title = &site.spec.agent.title;
    let elsewhere = format!("put the same choice in your own settings of {title}");
    let (reason, remedy) = if is_users {
        let remedy = format!("Open {title} there in a pane and trust it, or {elsewhere}.");
        (format!("you have not told {title} to trust that folder"), remedy)
    } else if site.survey.is_some() {
        let remedy = format!("Use `full`, or {elsewhere} there.");
        ("superterm cannot tell who wrote a file on a host".into(), remedy)
    } else {
        let remedy = format!("Take the setting out, or {elsewhere}.");
        ("a run or a pull request may have written that copy".into(), remedy)
    };
    let message = format!("{} chooses a provider with {name}, but {reason}.", file.display());
    Failure::new(Cause::Policy, message, remedy)
}
