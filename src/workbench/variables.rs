//! The variables of tmux's formats, for a pane with its tab and its session.

use std::path::Path;

use ratatui::layout::Rect;

use super::{Holder, Options, Pane, Program, Tab, Workbench};
use crate::command::tmux::{self, format::Variables};
use crate::config::Config;
use crate::protocol::PaneId;
use crate::term::MouseTracking;

/// The name under which a pane's title is kept among its options.
pub const TITLE: &str = "pane_title";

/// What a format is about. Give it to [`tmux::format::expand`].
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub workbench: &'a Workbench,
    pub config: &'a Config,
    pub session: &'a str,
    /// A terminal or a view. For a tab, its focused pane.
    pub pane: PaneId,
}

fn flag(is_set: bool) -> String {
    u8::from(is_set).to_string()
}

impl Variables for Scope<'_> {
    fn get(&self, name: &str) -> Option<String> {
        let tab = self.workbench.tab_of(self.pane);
        let terminal = self.workbench.panes.get(&self.pane);
        self.of_session(name)
            .or_else(|| self.of_tab(tab?, name))
            .or_else(|| self.of_place(tab?, name))
            .or_else(|| self.of_terminal(terminal?, name))
            .or_else(|| match self.option(name)? {
                value if name.starts_with('@') || !is_switch(name) => Some(value),
                value => Some(flag(value == "on")),
            })
    }
}

/// Whether tmux gives the option as 1 or 0 in a format.
fn is_switch(name: &str) -> bool {
    const SWITCHES: &str = "aggressive-resize allow-rename automatic-rename focus-events mouse \
        renumber-windows synchronize-panes";
    SWITCHES.split(' ').any(|switch| switch == name)
}

impl Scope<'_> {
    /// The value that an option has for the pane.
    pub fn option(&self, name: &str) -> Option<String> {
        let Self { workbench, pane, .. } = *self;
        let switch = |is_on| Some(if is_on { "on" } else { "off" }.into());
        match name {
            "synchronize-panes" => switch(workbench.pane(pane).is_ok_and(|pane| pane.synced)),
            "automatic-rename" => switch(workbench.tab_of(pane).is_none_or(|it| it.name.is_none())),
            _ => (workbench.option(pane, name).map(Into::into))
                .or_else(|| Options::standard(self.config).remove(name)),
        }
    }

    /// The index of a tab's first pane.
    pub fn first_pane_index(&self) -> usize {
        let set = self.workbench.option(self.pane, "pane-base-index");
        set.and_then(|index| index.parse().ok()).unwrap_or(self.config.tmux_pane_base_index.into())
    }

    fn of_session(&self, name: &str) -> Option<String> {
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Some(match name {
            "session_name" => self.session.into(),
            "session_id" => format!("${}", std::process::id()),
            "session_windows" | "last_window_index" => self.workbench.tabs.len().to_string(),
            "session_grouped" | "session_marked" | "pane_marked" | "pane_marked_set" => flag(false),
            "active_window_index" => {
                self.workbench.tab_number(self.workbench.current_tab)?.to_string()
            }
            "pid" => std::process::id().to_string(),
            "version" => tmux::VERSION.into(),
            "host" => host(),
            "host_short" => host().split('.').next()?.into(),
            "user" => std::env::var("USER").ok()?,
            "pane_id" => format!("%{}", self.pane),
            TITLE => {
                let set = self.workbench.options.get(Holder::Pane(self.pane), TITLE);
                let pane = self.workbench.panes.get(&self.pane);
                let own = pane.map(|it| it.name.as_deref().unwrap_or(it.terminal.title()));
                set.or(own.filter(|title| !title.is_empty())).map_or_else(host, Into::into)
            }
            _ => return None,
        })
    }

    fn of_tab(&self, tab: &Tab, name: &str) -> Option<String> {
        let workbench = self.workbench;
        let is_current = tab.id == workbench.current_tab;
        let is_last = !is_current && Some(tab.id) == workbench.previous_tab;
        Some(match name {
            "window_id" => tab.id.handle(),
            "window_index" => workbench.tab_number(tab.id)?.to_string(),
            "window_name" => workbench.tab_label(tab),
            "window_active" => flag(is_current),
            "window_last_flag" => flag(is_last),
            "window_start_flag" => flag(workbench.tabs.first()?.id == tab.id),
            "window_end_flag" => flag(workbench.tabs.last()?.id == tab.id),
            "window_zoomed_flag" => flag(tab.zoomed),
            "window_panes" => tab.layout.panes().len().to_string(),
            "window_width" => tab.inside().width.to_string(),
            "window_height" => tab.inside().height.to_string(),
            "window_layout" => tab.layout.to_tmux(tab.area()),
            "window_flags" | "window_raw_flags" => {
                let signs = [(is_current, '*'), (is_last, '-'), (tab.zoomed, 'Z')];
                signs.iter().filter(|(is_set, _)| *is_set).map(|(_, sign)| sign).collect()
            }
            "window_bigger" | "window_linked" | "window_activity_flag" | "window_bell_flag" => {
                flag(false)
            }
            _ => return None,
        })
    }

    fn of_place(&self, tab: &Tab, name: &str) -> Option<String> {
        let name = name.strip_prefix("pane_")?;
        let whole = tab.area();
        let tile = tab.tile_of(self.pane);
        let inside = tab.inside_of(self.pane);
        let left = inside.x.saturating_sub(tab.inside().x);
        let top = inside.y.saturating_sub(tab.inside().y);
        Some(match name {
            "index" => {
                let position = tab.layout.panes().iter().position(|id| *id == self.pane)?;
                position.saturating_add(self.first_pane_index()).to_string()
            }
            "active" => flag(tab.focus() == self.pane),
            "last" => flag(tab.previous_focus() == Some(self.pane)),
            "width" => inside.width.to_string(),
            "height" => inside.height.to_string(),
            "left" => left.to_string(),
            "top" => top.to_string(),
            "right" => (left + inside.width).saturating_sub(1).to_string(),
            "bottom" => (top + inside.height).saturating_sub(1).to_string(),
            "at_left" => flag(tile.left() == whole.left()),
            "at_right" => flag(tile.right() == whole.right()),
            "at_top" => flag(tile.top() == whole.top()),
            "at_bottom" => flag(tile.bottom() == whole.bottom()),
            _ => return None,
        })
    }

    fn of_terminal(&self, pane: &Pane, name: &str) -> Option<String> {
        let terminal = &pane.terminal;
        Some(match name {
            "pane_current_path" => pane.shown_directory().into_owned(),
            "pane_current_command" => match pane.running() {
                None if pane.launch.is_agent(super::SHELL) => {
                    Path::new(&self.option("default-shell")?).file_name()?.display().to_string()
                }
                running => running.unwrap_or(pane.kind()).into(),
            },
            "pane_start_command" if !pane.launch.is_agent(super::SHELL) => pane.launch.line(),
            "pane_pid" => pane.pid().filter(|_| pane.host().is_none())?.to_string(),
            "pane_dead" => flag(matches!(pane.program, Program::Exited(_))),
            "pane_in_mode" => flag(pane.copying.is_some()),
            "pane_mode" => pane.copying.as_ref().map(|_| "copy-mode")?.into(),
            "pane_synchronized" => flag(pane.synced),
            "pane_input_off" => flag(false),
            "cursor_x" => terminal.position().0.to_string(),
            "cursor_y" => terminal.position().1.to_string(),
            "cursor_flag" => flag(terminal.cursor().is_some()),
            "alternate_on" => flag(terminal.modes().alt_screen),
            "mouse_any_flag" => flag(terminal.modes().mouse != MouseTracking::Off),
            "history_size" => terminal.history_rows().to_string(),
            "history_limit" => self.config.history_lines.to_string(),
            _ => return None,
        })
    }
}

impl Tab {
    /// What a lone pane has for its text. tmux takes this for the window.
    pub fn inside(&self) -> Rect {
        self.interior(self.area())
    }

    /// A pane's tile as it is shown, or as it will be when it is no longer behind another.
    pub fn tile_of(&self, pane: PaneId) -> Rect {
        let mut tiles = self.tiles().into_iter().chain(self.layout.tiles(self.area()));
        tiles.find(|(id, _)| *id == pane).map(|(_, tile)| tile).unwrap_or_default()
    }

    /// What a pane has for its text.
    pub fn inside_of(&self, pane: PaneId) -> Rect {
        self.interior(self.tile_of(pane))
    }
}
