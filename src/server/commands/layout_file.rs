//! `layout save` and `layout open`. A file may have come with a checkout or from an agent, so nothing
//! of it is opened until the user has approved that text at that path.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::caller::directory_of;
use super::{Caller, DONE, Reply, after, asker_for, look, ssh};
use crate::command::{Command, LayoutCommand};
use crate::config::expand_home;
use crate::daemon::OffLoop;
use crate::panes::Opening;
use crate::place::Place;
use crate::server::Server;
use crate::session::{Session, project_of, real_directory};
use crate::store;
use crate::ui::{Overlay, menus};
use crate::workbench::plan::Plan;
use crate::workbench::{Launch, MAX_PANES};

const DEFAULT_FILE: &str = "superterm-layout.toml";
const MAX_FILE: u64 = 64 << 10;
/// Of SHA-256, in hex digits: short enough to copy, and too long to forge.
const DIGEST_LENGTH: usize = 32;

/// A layout file as it was read.
struct Reading {
    path: PathBuf,
    plan: Plan,
    /// For each of its panes; None for one on a host.
    directories: Vec<Option<PathBuf>>,
    digest: String,
    is_approved: bool,
}

pub fn run(server: &mut Server, caller: &Caller, command: LayoutCommand) -> Result<Reply> {
    let (LayoutCommand::Save { file, .. } | LayoutCommand::Open { file, .. }) = &command;
    let named = file.as_ref().map(|file| expand_home(file, &directory_of(server, caller.pane)));
    let near = named.clone().unwrap_or(server.session.directory.clone());
    let find = move |session: &Session, off_loop: &OffLoop| {
        named.unwrap_or_else(|| project_of(&session.directory, off_loop).join(DEFAULT_FILE))
    };
    match command {
        LayoutCommand::Save { force, .. } => {
            let locate = |_: &Path, session: &Session, off_loop: &OffLoop| {
                locate(&find(session, off_loop), off_loop)
            };
            look(server, caller, near, locate, move |server, caller, (path, exists)| {
                if exists && !force {
                    ask_to_replace(server, caller, path)
                } else {
                    save(server, caller, path)
                }
            })
        }
        LayoutCommand::Open { approve, .. } => {
            let read = |_: &Path, session: &Session, off_loop: &OffLoop| {
                let path = find(session, off_loop);
                read(&path, session, off_loop)
                    .with_context(|| format!("cannot open {}", path.display()))
            };
            look(server, caller, near, read, |server, caller, reading| match approve {
                Some(digest) => approve_and_open(server, caller, reading, &digest),
                None if reading.is_approved => open(server, caller, &reading),
                None => ask_to_approve(server, caller, reading),
            })
        }
    }
}

/// The path with no link in its directory, and whether something is there.
#[expect(clippy::disallowed_methods)]
fn locate(path: &Path, off_loop: &OffLoop) -> Result<(PathBuf, bool)> {
    let (directory, name) = path.parent().zip(path.file_name()).context("that names no file")?;
    let path = real_directory(directory, directory, off_loop)?.join(name);
    let exists = path.symlink_metadata().is_ok();
    Ok((path, exists))
}

fn ask_to_replace(server: &mut Server, caller: &Caller, path: PathBuf) -> Result<Reply> {
    ensure!(caller.is_keys(), "{} is there already; --force replaces it", path.display());
    let question = format!("Replace {}?", path.display());
    let save = LayoutCommand::Save { file: Some(path), force: true };
    let command = Command::Layout { preset: None, command: Some(save) };
    caller.open(server, Overlay::Confirm { question, command }).and(DONE)
}

#[expect(clippy::disallowed_methods)]
fn write(path: &Path, text: &str, _: &OffLoop) -> Result<()> {
    store::replace_file(path, text.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}

fn save(server: &mut Server, caller: &Caller, path: PathBuf) -> Result<Reply> {
    server.panes.inspect_all();
    let mut plan = Plan::of(server.workbench(), path.parent().unwrap_or(&path));
    ensure!(!plan.tabs.is_empty(), "no tab has a terminal");
    let had_key = plan.leave_out_keys();
    let remark = if had_key { "# A command that held a key is left out.\n" } else { "" };
    let text = format!("{remark}{}", toml::to_string(&plan)?);
    let write = move |_: &Session, off_loop: &OffLoop| write(&path, &text, off_loop).map(|()| path);
    after(server, caller, write, move |_, caller, path| {
        let done = match (caller.is_keys(), had_key) {
            (false, _) => "",
            (true, false) => "Saved as ",
            (true, true) => "Saved, less a command that held a key, as ",
        };
        Ok(Reply::line(format!("{done}{}", path?.display())))
    })
}

#[expect(clippy::disallowed_methods)]
fn read(path: &Path, session: &Session, off_loop: &OffLoop) -> Result<Reading> {
    let (path, _) = locate(path, off_loop)?;
    let text = store::read_text_within(&path, MAX_FILE)?;
    let plan = Plan::parse(&text)?;
    let base = path.parent().unwrap_or(&path);
    let directories = plan.panes().into_iter().map(|pane| {
        let new = pane.new_pane();
        let directory = new.cwd.unwrap_or_default();
        new.host.is_none().then(|| real_directory(&directory, base, off_loop)).transpose()
    });
    let directories = directories.collect::<Result<_>>()?;
    let digest = Sha256::digest([path.as_os_str().as_bytes(), b"\0", text.as_bytes()].concat());
    let digest = format!("{digest:x}")[..DIGEST_LENGTH].to_owned();
    let is_approved = session.paths.approved_layouts().join(&digest).is_file();
    Ok(Reading { path, plan, directories, digest, is_approved })
}

fn ask_to_approve(server: &mut Server, caller: &Caller, reading: Reading) -> Result<Reply> {
    let Reading { path, plan, digest, .. } = reading;
    let description = format!("{} would open:\n{}", path.display(), plan.describe());
    if !caller.is_keys() && caller.inside.is_none() {
        bail!("{description}To approve that, run this again with `--approve {digest}`");
    }
    let open = LayoutCommand::Open { file: Some(path), approve: Some(digest) };
    let approve = Command::Layout { preset: None, command: Some(open) };
    let client = caller.terminal(server).context("the file is not approved")?;
    client.overlay = Some(menus::layout_approval(&description, client.size.cols, approve));
    ensure!(caller.is_keys(), "the file is not approved yet; your terminal asks you");
    DONE
}

fn approve_and_open(
    server: &mut Server,
    caller: &Caller,
    reading: Reading,
    digest: &str,
) -> Result<Reply> {
    ensure!(
        digest == reading.digest,
        "{} is not the file that you approved; open it again to see what it runs now",
        reading.path.display()
    );
    let digest = digest.to_owned();
    let remember =
        move |session: &Session, off_loop: &OffLoop| remember(&digest, session, off_loop);
    after(server, caller, remember, move |server, caller, remembered| {
        remembered.context("cannot remember the approval")?;
        open(server, caller, &reading)
    })
}

#[expect(clippy::disallowed_methods)]
fn remember(digest: &str, session: &Session, _: &OffLoop) -> Result<()> {
    let directory = session.paths.approved_layouts();
    store::create_private(&directory)?;
    Ok(fs::write(directory.join(digest), "")?)
}

fn open(server: &mut Server, caller: &Caller, reading: &Reading) -> Result<Reply> {
    let panes = reading.plan.panes();
    let workbench = server.workbench();
    let count = workbench.ids().count() + panes.len();
    ensure!(count <= MAX_PANES, "a session holds at most {MAX_PANES} panes");
    // Every pane is checked before the first is made, so that a mistake leaves nothing half open.
    let mut names = BTreeSet::new();
    let mut checked = Vec::new();
    for (pane, directory) in panes.iter().zip(&reading.directories) {
        let new = pane.new_pane();
        Launch::of(&new, &server.session.catalog)?;
        if let Some(name) =
            workbench.check_pane_name(new.name.as_deref().unwrap_or_default(), None)?
        {
            ensure!(names.insert(name.clone()), "two panes of the file are named {name:?}");
        }
        let place = ssh::place_of(server, caller, &new)?.or(directory.clone().map(Place::here));
        checked.push((new, place.context("a pane has no directory")?));
    }

    let ids = checked.into_iter().map(|(new, place)| server.panes.create(&new, place));
    let ids = ids.collect::<Result<Vec<_>>>()?;
    let size = server.panes.outer.size;
    let mut rest = &ids[..];
    for tab in &reading.plan.tabs {
        let (own, later) = rest.split_at(tab.leaves().len());
        tab.put(server.panes.workbench_mut(), own, size)?;
        rest = later;
    }
    server.panes.fit();
    for (pane, &id) in panes.iter().zip(&ids) {
        if server.workbench().pane(id)?.host().is_some() {
            let asker = asker_for(server, caller.asked(), id);
            server.panes.connect(id, asker, None);
        } else {
            server.panes.start(id, Opening::default());
        }
        if let Some(line) = &pane.run {
            let typed = server.panes.type_into(id, |_| format!("{line}\r").into_bytes());
            typed.unwrap_or_else(|error| server.clients.report(error));
        }
    }
    let first = server.workbench().tab_of(ids[0]).context("the tab has closed")?.focus();
    server.reveal(first, caller.client).and(DONE)
}
