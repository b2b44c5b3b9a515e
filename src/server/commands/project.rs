//! Opening another project: by its path, or from the list of sessions and recent projects.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::caller::directory_of;
use super::lookup::{self, Asked};
use super::{Caller, DONE, Reply, look, session};
use crate::clients::ClientId;
use crate::command::is_path;
use crate::config::expand_home;
use crate::daemon::sessions::{self, Running};
use crate::daemon::{self, OffLoop, off_loop};
use crate::server::Server;
use crate::session::{Session, project_of, real_directory};
use crate::store::SessionPaths;
use crate::ui::projects::{self, Condition};
use crate::ui::{Found, Overlay};

const MAX_RECENT: usize = 20;
const MAX_COMPLETIONS: usize = 200;
/// For the next key, since each look at a mount that hangs costs a thread.
const PAUSE: Duration = Duration::from_millis(30);

/// Switches to the session of the project that holds `path`. The client starts it if need be.
pub fn open(server: &mut Server, caller: &Caller, path: &Path) -> Result<Reply> {
    let client = caller.terminal(server)?.id;
    let directory = caller.directory(server, Some(path));
    let path = expand_home(path, &directory_of(server, caller.pane));
    let find = move |_: &Path, session: &Session, off_loop: &OffLoop| {
        let directory = directory.find(off_loop)?;
        session.paths.project_session(project_of(&directory, off_loop))
    };
    look(server, caller, path, find, move |server, _, found| {
        session::switch(server, client, found.name, None);
        DONE
    })
}

/// Opens the list at once, and fills in what each running session says when it does.
pub fn choose(server: &mut Server, caller: &Caller) -> Result<Reply> {
    let client = caller.terminal(server)?.id;
    let state = server.session.paths.state.clone();
    let list = |_: &Path, session: &Session, off_loop: &OffLoop| others(session, off_loop);
    look(server, caller, state, list, move |server, caller, mut rows| {
        for row in rows.iter().filter(|row| matches!(row.condition, Condition::Running)) {
            fill_in(server, client, server.session.paths.session(&row.name)?, row);
        }
        let own = server.session.clone();
        let name = own.title.clone();
        let place = rows
            .partition_point(|row| matches!(row.condition, Condition::Running) && row.name < name);
        let condition = Condition::Answers(server.welcome());
        let directory = Some(own.directory.clone());
        rows.insert(place, projects::Session { name: name.clone(), directory, condition });
        let near = directory_of(server, caller.pane);
        let lookup = lookup::start(server, caller, PAUSE, move |asked| {
            complete(asked, own.clone(), near.clone())
        })?;
        caller.open(server, projects::picker(&rows, &name, lookup)).and(DONE)
    })
}

/// The running sessions and then the stopped, each by name, and then the latest projects.
fn others(own: &Session, _: &OffLoop) -> Result<Vec<projects::Session>> {
    let paths = &own.paths;
    let mut others = paths.sessions()?;
    others.retain(|other| other.name != own.name());
    let (running, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|other| daemon::holder(other).is_some());
    let (stopped, mut ended): (Vec<_>, Vec<_>) = others.into_iter().partition(sessions::is_stopped);
    ended.retain(|other| paths.project_named(&other.name).is_some());
    ended.sort_by_cached_key(|other| Reverse(other.last_used()));
    let row = |other: SessionPaths, condition| {
        let directory = paths.directory_of(&other);
        projects::Session { name: other.title(), directory, condition }
    };
    let running = running.into_iter().map(|other| row(other, Condition::Running));
    let stopped = stopped.into_iter().map(|other| row(other, Condition::Stopped));
    let recent = ended.into_iter().take(MAX_RECENT).map(|other| row(other, Condition::Ended));
    Ok(running.chain(stopped).chain(recent).collect())
}

fn fill_in(server: &Server, client: ClientId, other: SessionPaths, row: &projects::Session) {
    let name = row.name.clone();
    let known = row.directory.clone();
    let show = move |server: &mut Server, answer| {
        let (directory, condition) = match answer {
            Some(Running::Answers(welcome)) => {
                (Some(welcome.directory.clone().into()), Condition::Answers(welcome))
            }
            Some(Running::Silent { .. }) => (known, Condition::Silent),
            None => (known, Condition::Stopped),
        };
        if let Some(client) = server.clients.respond(client)
            && let Some(Overlay::Picker(picker)) = &mut client.overlay
            && picker.title == projects::TITLE
        {
            picker.revise(projects::session_item(&projects::Session {
                name,
                directory,
                condition,
            }));
        }
    };
    server.jobs.look(move |_| sessions::ask(&other), show);
}

/// A path goes on from `near`. A bare word may name a directory there or beside the session's
/// project, or else a new session.
async fn complete(asked: Asked, own: Arc<Session>, near: PathBuf) -> Result<()> {
    let text = asked.text.clone();
    let items = off_loop(move |off_loop| {
        let mut found = Vec::new();
        if is_path(&text) {
            found = completions(&text, &near, off_loop)?;
        } else {
            let beside = project_of(&own.directory, off_loop).parent();
            for folder in beside.into_iter().filter(|it| *it != near).chain([near.as_path()]) {
                let within = directories_in(folder, &text, off_loop).into_iter();
                let whole = within.map(|name| folder.join(name));
                found.extend(whole.map(|path| (path.to_string_lossy().into_owned(), path)));
            }
        }
        let items = found.iter().filter_map(|(typed, path)| projects::directory_item(path, typed));
        let is_free =
            |it: &SessionPaths| !it.is_saved() && own.paths.project_named(&it.name).is_none();
        let new = own.paths.session(&text).ok().filter(is_free);
        let new = new.map(|new| projects::new_session_item(&new.name, &own.directory));
        Ok(items.chain(new).collect())
    });
    asked.show(Found { items: items.await?, note: String::new(), is_final: true });
    Ok(())
}

/// The directory that `typed` names, and those that it begins to, each as it would be typed and as
/// it is. Fails if there is none.
fn completions(typed: &str, near: &Path, off_loop: &OffLoop) -> Result<Vec<(String, PathBuf)>> {
    let (above, beginning) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let mut found = Vec::new();
    if let Ok(folder) = real_directory(Path::new(above), near, off_loop) {
        let mut names = directories_in(&folder, beginning, off_loop);
        names.retain(|name| name != beginning);
        found.extend(names.iter().map(|name| (format!("{above}{name}"), folder.join(name))));
    }
    match real_directory(Path::new(typed), near, off_loop) {
        Ok(named) => found.insert(0, (typed.into(), named)),
        Err(error) if found.is_empty() => return Err(error),
        Err(_) => {}
    }
    Ok(found)
}

/// In order of name, and in any case. Hidden ones are left out unless `beginning` asks for them.
#[expect(clippy::disallowed_methods)]
fn directories_in(folder: &Path, beginning: &str, _: &OffLoop) -> Vec<String> {
    let wanted = beginning.to_lowercase();
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_hidden = name.starts_with('.') && wanted.is_empty();
        if is_hidden || !name.to_lowercase().starts_with(&wanted) {
            return None;
        }
        // Only a link is followed, since any entry may be a mount that hangs.
        let kind = entry.file_type().ok()?;
        (kind.is_dir() || kind.is_symlink() && entry.path().is_dir()).then_some(name)
    });
    let mut names: Vec<String> = names.collect();
    names.sort_by_cached_key(|name| (name.to_lowercase(), name.clone()));
    names.truncate(MAX_COMPLETIONS);
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(clippy::disallowed_methods, reason = "a test has no loop")]
    fn a_path_is_completed_with_directories_as_it_was_typed() {
        let root = tempfile::tempdir().unwrap();
        for directory in ["here", "api", "API docs", "api/src", "api/.git"] {
            std::fs::create_dir_all(root.path().join(directory)).unwrap();
        }
        std::fs::write(root.path().join("api.txt"), "").unwrap();
        std::os::unix::fs::symlink("api", root.path().join("apiary")).unwrap();
        let complete = |typed: &'static str| {
            let near = root.path().join("here");
            let found = daemon::block_on(off_loop(move |it| completions(typed, &near, it)))?;
            anyhow::Ok(found.into_iter().map(|(typed, _)| typed).collect::<Vec<_>>())
        };
        assert_eq!(complete("../ap").unwrap(), ["../api", "../API docs", "../apiary"]);
        assert_eq!(complete("../api/").unwrap(), ["../api/", "../api/src"]);
        assert_eq!(complete("../api/.g").unwrap(), ["../api/.git"]);
        assert_eq!(complete("..").unwrap(), [".."]);
        assert!(complete("../api.txt").unwrap_err().to_string().contains("there is no directory"));
    }
}
