//! The `pane` commands.

use anyhow::{Context, Result, bail, ensure};

use super::{Caller, Identity};
use crate::command::{NewPane, PaneCommand, Target};
use crate::config::expand_home;
use crate::protocol::{Outcome, PaneId, PaneInfo};
use crate::server::Server;
use crate::server::programs::existing;
use crate::term::{CopyMode, Key, KeyCode, Mods};
use crate::ui::group_menus;
use crate::ui::{Overlay, menus};
use crate::workbench::Subject;
use crate::workbench::TERMINAL_ROOM;
use crate::workbench::{Copying, Pane, Place};

impl Server {
    pub(super) fn pane_command(&mut self, command: PaneCommand, caller: Caller) -> Result<Outcome> {
        let current = caller.pane;
        match command {
            PaneCommand::New(ref new @ NewPane { worktree: Some(ref name), .. }) => {
                self.new_pane_in_worktree(name.clone(), new.clone(), caller)?
            }
            PaneCommand::New(new) => {
                return Ok(Outcome::Text(format!("{}\n", self.new_pane(&new, caller)?)));
            }
            PaneCommand::List(_) => return Ok(Outcome::Panes(self.list_panes())),
            PaneCommand::Read { pane, history } => {
                let terminal = &self.workbench.pane(self.workbench.find_pane(&pane)?)?.terminal;
                return Ok(Outcome::Text(if history {
                    terminal.full_text()
                } else {
                    terminal.screen_text()
                }));
            }
            PaneCommand::Wait { .. } | PaneCommand::Ask { .. } => bail!("only a script can wait"),
            PaneCommand::Send { pane, text, keys: true, .. } => {
                self.send_keys(self.workbench.find_pane(&pane)?, &text)?
            }
            PaneCommand::Send { pane, text, enter, .. } => {
                self.send_text(self.workbench.find_pane(&pane)?, &text, enter)?
            }
            PaneCommand::Close { target, force, leave } => {
                let id = self.target(&target, caller)?;
                let force = force || (leave && self.workbench.pane(id)?.remote.is_some());
                if leave {
                    self.let_go(id);
                }
                let forced = PaneCommand::Close { target: id.into(), force: true, leave: false };
                self.close_or_ask(
                    &[id],
                    &format!("pane {id}"),
                    (!force).then(|| forced.into()),
                    caller,
                )?;
            }
            PaneCommand::Focus { pane: Some(pane) } => {
                self.reveal(self.workbench.find_pane(&pane)?, caller.client)?
            }
            PaneCommand::Focus { pane: None } => {
                self.open(caller, menus::panes(&self.world(), &self.views, current))?
            }
            PaneCommand::Go { direction } => {
                let tab = self.workbench.tab_of_mut(current)?;
                tab.set_focus(tab.neighbour(current, direction).unwrap_or(current));
            }
            PaneCommand::Next => {
                let tab = self.workbench.tab_of_mut(current)?;
                tab.set_focus(tab.step(current, 1));
            }
            PaneCommand::Last => {
                let tab = self.workbench.tab_of_mut(current)?;
                tab.set_focus(tab.previous_focus().context("the tab has no other pane")?);
            }
            PaneCommand::Numbers => {
                let panes = self.workbench.tab_of_mut(current)?.layout.panes();
                self.open(caller, Overlay::Numbers { panes, typed: String::new() })?;
            }
            PaneCommand::Menu => {
                self.open(caller, group_menus::pane_menu(&self.world(), current))?
            }
            PaneCommand::NeedsYou => self.go_to_waiting(caller)?,
            PaneCommand::Resize { direction, cells } => {
                self.workbench.tab_of_mut(current)?.resize(current, direction, cells)
            }
            PaneCommand::Swap { with, previous } => {
                self.swap(current, with.as_deref(), previous)?
            }
            PaneCommand::Spread => self.workbench.tab_of_mut(current)?.spread(current),
            PaneCommand::Rotate { reverse } => {
                let tab = self.workbench.tab_of_mut(current)?;
                let before = tab.clone();
                tab.relabel(&|id| before.step(id, if reverse { -1 } else { 1 }));
            }
            PaneCommand::Zoom(target) => {
                let id = self.target(&target, caller)?;
                let tab = self.workbench.tab_of_mut(id)?;
                tab.set_focus(id);
                tab.zoomed = !tab.zoomed && tab.previous_focus().is_some();
            }
            PaneCommand::Move { target, to, new_tab } => {
                self.move_pane(self.target(&target, caller)?, to.as_deref(), new_tab, caller)?
            }
            PaneCommand::Join { pane, tab, split } => {
                let other = match tab {
                    Some(tab) => self.workbench.tab_mut(self.workbench.find_tab(&tab)?)?.focus(),
                    None => self.target(&Target { pane }, caller)?,
                };
                self.join(other, split, caller)?
            }
            PaneCommand::Sync { pane, this, set } => {
                let only = (this || pane.is_some())
                    .then(|| self.target(&Target { pane }, caller))
                    .transpose()?;
                self.toggle_sync(only, set, caller)?;
            }
            PaneCommand::Rename { target, to } => {
                self.rename(self.target(&target, caller)?, to, caller)?
            }
            PaneCommand::Hide(target) => self.hide(self.target(&target, caller)?)?,
            PaneCommand::Retry(target) => {
                self.retry(self.target(&target, caller)?, caller.asked())?
            }
            PaneCommand::Restart(target) => self.restart(self.target(&target, caller)?, caller)?,
            PaneCommand::Pipe { script, pane, toggle } => {
                self.pipe(self.target(&Target { pane }, caller)?, script, toggle, caller)?
            }
            PaneCommand::Reset(target) => self.targeted(&target, caller)?.terminal.reset_modes(),
            PaneCommand::Clear(target) => {
                self.order_remote(
                    self.target(&target, caller)?,
                    crate::ssh::pane::Order::ClearHistory,
                );
                let pane = self.targeted(&target, caller)?;
                pane.terminal.clear_history();
                pane.shell.forget();
                let id = pane.id;
                self.save_scrollback_now(id);
            }
            PaneCommand::Records { target, .. } => {
                return Ok(Outcome::Records(self.targeted(&target, caller)?.records().to_vec()));
            }
            PaneCommand::Commands(target) => {
                self.choose_record(self.target(&target, caller)?, caller)?
            }
            PaneCommand::Record { number, target, copy } => {
                self.use_record(self.target(&target, caller)?, number, copy, caller)?
            }
            PaneCommand::Copy { page_up } => {
                let pane = self.workbench.pane_mut(current)?;
                let mut mode = pane
                    .copying
                    .take()
                    .map_or_else(|| CopyMode::new(&pane.terminal), |copying| copying.mode);
                if page_up {
                    mode.scroll(-i32::from(pane.terminal.size().rows), &pane.terminal);
                }
                pane.copying = Some(Copying { mode, by_mouse: false, until: None });
            }
            PaneCommand::Paste(target) => {
                let text = self.clipboard.text().context("nothing has been copied yet")?;
                self.paste_into(self.target(&target, caller)?, &text, caller)?
            }
        }
        Ok(Outcome::Done)
    }

    fn restart(&mut self, id: PaneId, caller: Caller) -> Result<()> {
        self.inspect(id);
        let pane = self.workbench.pane_mut(id)?;
        if pane.pid().is_some() {
            ensure!(pane.remote.is_none(), "pane {id} is on a host; end its program there first");
            let conversation = pane.conversation().filter(|known| !known.id.is_empty());
            pane.resume = conversation.filter(|_| !pane.launch.is_shell());
            self.end_program(id);
            self.mark_ended(id, "restarted", "was restarted");
        }
        self.retry(id, caller.asked())
    }

    fn pipe(
        &mut self,
        id: PaneId,
        script: Option<String>,
        toggle: bool,
        caller: Caller,
    ) -> Result<()> {
        self.workbench.pane(id)?;
        let was_piped = self.close_pipe(id);
        let script = script.filter(|script| !(script.is_empty() || toggle && was_piped));
        let news = match &script {
            Some(script) => format!("Pane {id} is piped to `{script}`"),
            None => format!("Pane {id} is not piped"),
        };
        script.map_or(Ok(()), |script| self.open_pipe(id, script))?;
        if caller.identity == Identity::Keys {
            self.terminal_of(caller)?.tell(news);
        }
        Ok(())
    }

    fn targeted(&mut self, target: &Target, caller: Caller) -> Result<&mut Pane> {
        self.workbench.pane_mut(self.target(target, caller)?)
    }

    pub(in crate::server) fn directory_for(&mut self, near: PaneId) -> Result<std::path::PathBuf> {
        self.inspect(near);
        let directory = match self.workbench.views.get(&near) {
            None if self.workbench.pane(near)?.remote.is_some() => &self.directory,
            None => &self.workbench.pane(near)?.directory,
            Some(Subject::Task(id)) => self
                .runs
                .get(*id)
                .ok()
                .filter(|record| record.setup.host.is_none())
                .map_or(&self.directory, |record| &record.setup.directory),
            Some(Subject::Handoff(id)) => {
                self.handoffs.get(*id).map_or(&self.directory, |handoff| &handoff.brief.directory)
            }
            Some(Subject::Review(root, _)) => root,
            Some(Subject::Group(id)) => {
                let first = self
                    .groups
                    .get(*id)?
                    .present()
                    .find_map(|(_, member)| self.workbench.panes.get(&member.pane));
                first.map_or(&self.directory, |pane| &pane.directory)
            }
            Some(_) => &self.directory,
        };
        Ok(existing(directory))
    }

    /// For work that reads the pane's own files.
    pub(super) fn local_directory(&mut self, id: PaneId) -> Result<std::path::PathBuf> {
        if let Some(host) = self.workbench.panes.get(&id).and_then(Pane::host) {
            bail!("pane {id} is on {host}, and this works only on this machine");
        }
        self.directory_for(id)
    }

    /// What a `--cwd` names, or without one, the caller's directory.
    pub(super) fn chosen_directory(
        &mut self,
        cwd: Option<&std::path::Path>,
        caller: Caller,
    ) -> Result<std::path::PathBuf> {
        let mut directory = self.directory_for(caller.pane)?;
        if let Some(wanted) = cwd {
            directory = expand_home(wanted, &directory);
            ensure!(directory.is_dir(), "there is no directory {}", directory.display());
            directory = directory.canonicalize()?;
        }
        Ok(directory)
    }

    pub(super) fn new_pane(&mut self, new: &NewPane, caller: Caller) -> Result<PaneId> {
        let place = match new.split {
            Some(axis) => Place::Beside(caller.pane, axis),
            None if new.tab => Place::NewTab(self.size),
            None => self.workbench.roomy_place(caller.pane, TERMINAL_ROOM, self.size),
        };
        let id = match self.open_remote(new, place, caller)? {
            Some(id) => id,
            None => {
                let directory = self.chosen_directory(new.cwd.as_deref(), caller)?;
                let environment = match &new.environment {
                    None if !self.launch_of(new)?.is_shell() => {
                        self.environment_for(caller, &directory)
                    }
                    given => given.clone(),
                };
                self.open_pane(&NewPane { environment, ..new.clone() }, directory, place)?
            }
        };
        if !new.no_focus {
            // A script in a tab that nobody shows does not pull the user over to it.
            let stays = caller.identity != Identity::Keys && caller.tab != self.current_tab;
            if stays {
                self.workbench.tab_of_mut(id)?.set_focus(id)
            } else {
                self.reveal(id, caller.client)?
            }
        }
        Ok(id)
    }

    fn list_panes(&mut self) -> Vec<PaneInfo> {
        for id in self.links.keys().copied().collect::<Vec<_>>() {
            self.inspect(id);
        }
        let describe = |pane: &Pane| {
            let (tab, size) = (self.workbench.tab_of(pane.id), pane.terminal.size());
            PaneInfo {
                id: pane.id,
                name: pane.label().into(),
                agent: pane.agent().into(),
                state: pane.state(),
                detail: pane.detail().map(str::to_owned),
                needs_you: pane.needs_you(),
                at_prompt: pane.at_prompt(),
                pid: pane.pid().filter(|_| pane.remote.is_none()),
                cwd: pane.directory.to_string_lossy().into_owned().into(),
                host: pane.host().map(ToString::to_string),
                cols: size.cols,
                rows: size.rows,
                tab: tab.and_then(|tab| self.workbench.tab_number(tab.id)),
                focused: tab
                    .is_some_and(|tab| tab.id == self.current_tab && tab.focus() == pane.id),
                command: pane.launch.words(),
                conversation: pane.conversation().map(|known| known.id).filter(|id| !id.is_empty()),
            }
        };
        self.workbench.panes.values().map(describe).collect()
    }

    fn send_keys(&mut self, id: PaneId, names: &str) -> Result<()> {
        let keys: Vec<Key> = names
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<_, String>>()
            .map_err(anyhow::Error::msg)?;
        self.type_into(id, |modes| {
            keys.iter().flat_map(|key| modes.encode_key(&(*key).into())).collect()
        })
    }

    /// Agents take fast typing for a paste and swallow its Enter, and in any editor a line break
    /// must not submit; so those get a real paste.
    fn send_text(&mut self, id: PaneId, text: &str, enter: bool) -> Result<()> {
        let body = text.strip_suffix('\n').map(|body| body.strip_suffix('\r').unwrap_or(body));
        let (text, enter) = (body.unwrap_or(text), enter || body.is_some());
        let pasted =
            !text.is_empty() && (self.workbench.pane(id)?.is_agent() || text.contains('\n'));
        self.type_into(id, |modes| {
            let mut bytes = if pasted { modes.encode_paste(text.as_bytes()) } else { text.into() };
            if enter {
                bytes.extend(modes.encode_key(&Key::new(KeyCode::Enter, Mods::empty()).into()));
            }
            bytes
        })
    }

    fn rename(&mut self, id: PaneId, name: Option<String>, caller: Caller) -> Result<()> {
        let Some(name) = name else {
            let now = self.workbench.pane(id)?.name.clone().unwrap_or_default();
            let submit = move |name: &str| {
                Ok(PaneCommand::Rename { target: id.into(), to: Some(name.into()) }.into())
            };
            return self.open(caller, Overlay::prompt(format!("Name pane {id}"), &now, submit));
        };
        self.workbench.pane_mut(id)?.name = self.workbench.check_pane_name(&name, Some(id))?;
        Ok(())
    }
}
