//! `pane labels`, and `pane open` for what it has labelled.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::caller::Directory;
use super::{Caller, DONE, Reply, look, open};
use crate::command::NewPane;
use crate::config::expand_home;
use crate::daemon::OffLoop;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::session::{Session, UserCommand, project_of};
use crate::term::{CopyMode, is_hash, is_web_address};
use crate::ui::{Labels, Overlay};

/// `$0` is the file, and `$1` any line. Other editors would take `+12` for a file.
const EDIT: &str = r#"editor=${VISUAL:-${EDITOR:-vi}}; program=${editor%% *}
case ${program##*/} in vi|vim|nvim|nano|emacs|emacsclient|micro|kak|hx) ;; *) set -- ;; esac
exec $editor ${1:+"+$1"} "$0""#;
/// Without the wait, the pane would close on a commit too short for the pager.
const SHOW_COMMIT: &str = r#"git show "$0" --; printf '\nEnter closes this pane.'; read -r line"#;

pub fn show(server: &mut Server, caller: &Caller) -> Result<()> {
    let workbench = server.workbench();
    let tab = workbench.tab_of(caller.pane).or(workbench.tab_under(caller.pane));
    let mut shown = tab.context("the pane is hidden")?.interiors_in_front();
    shown.sort_by_key(|(id, _)| *id != caller.pane);
    let texts = shown.iter().filter_map(|(id, _)| workbench.panes.get(id)).map(|pane| {
        let visible = match &pane.copying {
            Some(copying) => copying.mode.visible_text(&pane.terminal),
            None => CopyMode::new(&pane.terminal).visible_text(&pane.terminal),
        };
        (pane.id, visible)
    });
    let labels =
        Labels::new(texts.collect()).context("no terminal here shows a URL, path or hash")?;
    caller.open(server, Overlay::Labels(labels))
}

pub fn open(server: &mut Server, caller: &Caller, pane: PaneId, text: String) -> Result<Reply> {
    if text.contains("://") {
        return browse(server, caller, &text).and(DONE);
    }
    let directory = Directory::of_local_pane(server, pane)?.path();
    let find = move |directory: &Path, _: &Session, off_loop: &OffLoop| {
        pane_for(&text, directory, off_loop)
    };
    look(server, caller, directory, find, open::new_pane)
}

fn browse(server: &mut Server, caller: &Caller, url: &str) -> Result<()> {
    ensure!(is_web_address(url), "only http and https URLs are opened");
    let has = |name| server.session.env.vars.get(OsStr::new(name)).is_some_and(|it| !it.is_empty());
    let program = if has("BROWSER") {
        Some("${BROWSER%%:*}")
    } else if has("SSH_CONNECTION") {
        None
    } else if cfg!(target_os = "macos") {
        Some("open")
    } else {
        (has("DISPLAY") || has("WAYLAND_DISPLAY")).then_some("xdg-open")
    };
    let program = program.context("no browser can be reached; copy the URL, or set BROWSER")?;
    let command = UserCommand::new(&server.session, &format!(r#"exec {program} "$SUPERTERM_URL""#));
    drop(command.env("SUPERTERM_URL", url).start("the browser".into()));
    caller.tell(server, format!("Opening {url}"));
    Ok(())
}

/// The new pane that shows a file, a directory or a commit.
#[expect(clippy::disallowed_methods)]
fn pane_for(text: &str, directory: &Path, off_loop: &OffLoop) -> Result<NewPane> {
    let running = |script: &str, arguments: &[&str]| {
        let command = [&["sh", "-c", script], arguments].concat().into_iter().map(Into::into);
        NewPane {
            command: command.collect(),
            cwd: Some(directory.into()),
            tab: true,
            ..NewPane::default()
        }
    };
    let (name, line) = without_line(text);
    // Git and compilers name files from the project's top, and a diff puts a letter before that.
    let in_diff = name.strip_prefix("a/").or(name.strip_prefix("b/"));
    let names = [name].into_iter().chain(in_diff).map(Path::new);
    let bases = [directory, project_of(directory, off_loop)];
    let mut paths = names.flat_map(|name| bases.map(|base| expand_home(name, base)));
    let found: Option<PathBuf> = paths.find(|path| path.exists());
    if found.is_none() && is_hash(text) {
        return Ok(running(SHOW_COMMIT, &[text]));
    }
    let path = found.with_context(|| format!("there is no {name} in {}", directory.display()))?;
    if path.is_dir() {
        return Ok(NewPane { cwd: Some(path), tab: true, ..NewPane::default() });
    }
    Ok(running(EDIT, &[path.to_str().context("the path is not UTF-8")?, line]))
}

/// Splits `PATH:LINE:COLUMN` into the first two. The line may be empty.
fn without_line(text: &str) -> (&str, &str) {
    let mut split = (text, "");
    while let Some((rest, last)) = split.0.rsplit_once(':')
        && last.bytes().all(|byte| byte.is_ascii_digit())
    {
        split = (rest, last);
    }
    split
}
