//! `pane migrate`: an agent goes on in a new worktree on another machine.
//!
//! Files and conversation are copied under new names, the copy is started, and only when that runs
//! is the original ended.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Caller, DONE, Reply, after_future, ssh};
use crate::agent::cli;
use crate::agent::headless::homes;
use crate::agent::pane::Original;
use crate::agent::pane::carry::Home;
use crate::command::MigratePane;
use crate::daemon::{OffLoop, off_loop};
use crate::git::transfer::Hosted;
use crate::git::{self, Oid, Repo};
use crate::panes::moving::{self, Arrival, Stamp, Successor};
use crate::place::Place;
use crate::protocol::{About, Argument, PaneId};
use crate::server::{Jobs, Server, sleep};
use crate::session::{Session, real_directory};
use crate::ssh::Peer;
use crate::ssh::pane::{Departure, RemotePane};
use crate::ui::remote;
use crate::workbench::{Conversation, Launch, SHELL};
use crate::worktree;

const ENDED: &str = "the session has ended";
const USED: &str = "it was used meanwhile";
const LOOK_GAP: Duration = Duration::from_millis(100);

enum Way {
    /// To this host, and into a worktree of this checkout there if one is named.
    Out { peer: Peer, checkout: Option<String> },
    /// Into a worktree of this checkout, which may have `sent` a snapshot.
    Home { checkout: PathBuf, sent: Option<Oid> },
}

struct Move {
    pane: PaneId,
    way: Way,
    /// For the worktree.
    name: String,
    /// The user typed the agent at a shell's prompt.
    was_typed: bool,
    stamp: Stamp,
}

pub fn run(server: &mut Server, caller: &Caller, migrate: MigratePane) -> Result<Reply> {
    let id = caller.target(server, &migrate.target)?;
    let refusal = move || format!("pane {id} was not moved");
    server.panes.inspect(id);
    let stamp = moving::stamp_if_resting(&server.panes, id).with_context(refusal)?;
    let pane = server.workbench().pane(id)?;
    let way = match (&migrate.host, migrate.local, pane.place.host()) {
        (None, false, None) if caller.is_keys() => {
            return caller.open(server, remote::migration(id)).and(DONE);
        }
        (None, false, _) => bail!("say where to, with --host HOST or --local"),
        (None, true, None) => bail!("pane {id} is on this machine already"),
        (Some(_), _, Some(at)) => bail!("pane {id} is on {}; move it here first", at.host),
        (Some(host), _, None) => {
            let host = ssh::destination(host).about(Argument::Host)?;
            let asker = ssh::asker_of(server, caller, &host);
            let checkout = migrate.cwd.map(|directory| directory.to_string_lossy().into());
            Way::Out { peer: Peer { client: server.session.ssh(), host, asker }, checkout }
        }
        (None, true, Some(at)) => {
            let departure = at.departure.clone();
            let sent = departure.as_ref().and_then(|it| Oid::parse(&it.snapshot));
            let checkout = match &migrate.cwd {
                Some(directory) => caller.directory(server, Some(directory)).path(),
                None => departure.map_or(server.session.directory.clone(), |it| it.checkout.into()),
            };
            Way::Home { checkout, sent }
        }
    };
    let pane = server.workbench().pane(id)?;
    let name = if worktree::check_name(pane.label()).is_ok() { pane.label() } else { "moved" };
    let was_typed = !pane.launch.is_agent(pane.agent());
    let planned = Move { pane: id, way, name: name.into(), was_typed, stamp };
    let find = server.panes.agents().original(id).with_context(refusal)?;
    caller.tell(server, format!("Moving pane {id}…"));
    let moved = planned.carry_out(find, server.session.clone(), server.jobs.clone());
    after_future(server, caller, moved, move |_, caller, moved| {
        let place = moved.with_context(refusal)?;
        let told = format!("Pane {id} is now in {place}");
        Ok(if caller.is_keys() { Reply::line(told) } else { Reply::line(place) })
    })
}

impl Move {
    /// Gives the new place, in words.
    async fn carry_out(
        self,
        find: impl FnOnce(&Session, &OffLoop) -> Result<Original> + Send + 'static,
        session: Arc<Session>,
        jobs: Jobs,
    ) -> Result<String> {
        let (id, stamp) = (self.pane, self.stamp.clone());
        let copy =
            move |off_loop: &OffLoop| self.copy(find(&session, off_loop)?, &session, off_loop);
        let successor = off_loop(copy).await?;
        let place = match successor.place.remote() {
            Some((at, directory)) => format!("{}:{}", at.host, directory.display()),
            None => successor.place.text().into(),
        };
        let switched = match successor.place.host() {
            Some(_) => leave(&jobs, id, stamp, successor).await,
            None => come_home(&jobs, id, stamp, successor).await,
        };
        switched.with_context(|| format!("a copy of its files stays in {place}"))?;
        Ok(place)
    }

    fn copy(self, original: Original, session: &Session, off_loop: &OffLoop) -> Result<Successor> {
        ensure!(original.has_finished_turn()?, "its conversation has no finished turn yet");
        let (place, conversation) = match &self.way {
            Way::Out { peer, checkout } => {
                send(&original, peer, checkout.as_deref(), &self.name, session)?
            }
            Way::Home { checkout, sent } => {
                let checkout = real_directory(checkout, Path::new("/"), off_loop)
                    .context("name its project on this machine with --cwd")?;
                bring(&original, &checkout, sent.as_ref(), &self.name, session, off_loop)?
            }
        };
        let launch = match self.was_typed {
            true => Launch::Agent { name: SHELL.into(), args: Vec::new() },
            false => {
                Launch::Agent { name: conversation.agent.clone(), args: conversation.args.clone() }
            }
        };
        Ok(Successor { place, launch, conversation })
    }
}

fn conversation_of(original: &Original, id: String, args: Vec<String>) -> Conversation {
    Conversation { agent: original.agent.name.clone(), args, id, home: None, in_turn: false }
}

fn repo_of(directory: &Path, session: &Session) -> Result<Repo> {
    let outside = || format!("its files travel by git, and {} is not in git", directory.display());
    session.worktrees().repo(directory)?.with_context(outside)
}

fn send(
    original: &Original,
    peer: &Peer,
    checkout: Option<&str>,
    name: &str,
    session: &Session,
) -> Result<(Place<RemotePane>, Conversation)> {
    let options = original.portable_options(None)?;
    let directory = original.working_directory();
    let repo = repo_of(&directory, session)?;
    let snapshot = repo.snapshot_commit()?;
    let program = &original.agent.command[..1];
    let check = peer.client.check(&peer.host, checkout.unwrap_or("~"), program, &peer.asker);
    let checked = tokio::runtime::Handle::current().block_on(check);
    let checked = checked.map_err(|it| it.argument().error(format!("{}: {it}", peer.host)))?;
    let missing = || format!("{} is not installed on {}", program[0], peer.host);
    ensure!(checked.programs == program, Argument::Host.error(missing()));

    let inner = directory.strip_prefix(&repo.work_tree).unwrap_or(Path::new(""));
    let sent = repo.send(&snapshot, peer, checkout);
    let sent = sent.about(checkout.map_or(Argument::Host, |_| Argument::Directory))?;
    let worktree = sent.check_out(peer, name, inner)?;
    let id = original.carry(Home::OnHost(peer, None), &worktree)?;
    let mut at = RemotePane::new(peer.host.clone());
    let checkout = repo.work_tree.to_string_lossy().into();
    at.departure = Some(Departure { checkout, snapshot: snapshot.to_string() });
    Ok((Place::on(at, worktree), conversation_of(original, id, options)))
}

fn bring(
    original: &Original,
    checkout: &Path,
    sent: Option<&Oid>,
    name: &str,
    session: &Session,
    off_loop: &OffLoop,
) -> Result<(Place<RemotePane>, Conversation)> {
    let cli = original.cli;
    let mut env = session.ask_new_shell(checkout, off_loop).0.variables;
    env.extend(session.separate_variables(off_loop)?);
    let home = homes::of(cli, &env).context("HOME is not set")?;
    let options = original.portable_options(Some((&env, checkout)))?;

    let repo = repo_of(checkout, session)?;
    let there = original.place();
    let peer = there.host().context("it is on this machine already")?;
    let (snapshot, inner) = Hosted::snapshot(peer, &there.text())?;
    let known: Vec<_> = sent.cloned().into_iter().chain(repo.latest_commits()?).collect();
    repo.fetch(peer, &snapshot, &known)?;
    let base = repo.base_of(&snapshot.commit, sent)?;
    let changed = ["diff-tree", "-r", "--name-only", "-z", base.as_str(), snapshot.commit.as_str()];
    let mut settings = repo.paths(&changed)?;
    settings.retain(|file| cli::holds_settings(file));
    ensure!(
        settings.is_empty(),
        "settings that could run a command here were changed on {}: {}. Undo that there, or bring \
         it here with git first",
        peer.host,
        git::some_names(&settings)
    );

    let preparation = session.config.worktree.preparation(checkout);
    let worktree =
        session.worktrees().receive(checkout, name, &snapshot.commit, base, &preparation)?;
    let directory = worktree.counterpart(&worktree.origin.join(inner));
    let id = original.carry(Home::Here(&home), &directory)?;
    let moved_home = env.get(std::ffi::OsStr::new(cli.profile().home_variable));
    let moved_home = moved_home.and_then(|home| home.to_str()).map(Into::into);
    ensure!(
        original.is_found(&id, env, home, &directory),
        "a setting makes {} look elsewhere for its conversations here",
        original.agent.title
    );
    let conversation = Conversation { home: moved_home, ..conversation_of(original, id, options) };
    Ok((Place::here(directory), conversation))
}

async fn ask<T: Send + 'static>(
    jobs: &Jobs,
    job: impl FnOnce(&mut Server) -> Result<T> + Send + 'static,
) -> Result<T> {
    jobs.ask(job).await.context(ENDED)?
}

fn ensure_unused(server: &Server, id: PaneId, stamp: &Stamp) -> Result<()> {
    ensure!(moving::stamp_if_resting(&server.panes, id)? == *stamp, USED);
    Ok(())
}

async fn await_arrival(jobs: &Jobs, pane: PaneId, conversation: &str) -> Result<()> {
    let mut arrival = Arrival::of(pane);
    while !arrival.is_running {
        tokio::time::sleep(LOOK_GAP).await;
        let conversation = conversation.to_owned();
        arrival = ask(jobs, move |server| arrival.look(&server.panes, &conversation)).await?;
    }
    Ok(())
}

async fn leave(jobs: &Jobs, id: PaneId, stamp: Stamp, successor: Successor) -> Result<()> {
    let conversation = successor.conversation.id.clone();
    let second = ask(jobs, |server| moving::open_second(&mut server.panes, successor)).await?;
    let switch = async {
        await_arrival(jobs, second, &conversation).await?;
        // Sleep ends an agent only if nothing is lost by that.
        let asleep = ask(jobs, move |server| {
            ensure_unused(server, id, &stamp)?;
            let is_awake = !server.workbench().pane(id)?.is_asleep();
            is_awake.then(|| sleep::begin(server, id, false)).transpose()
        });
        if let Some(asleep) = asleep.await? {
            asleep.await?;
        }
        ask(jobs, move |server| {
            ensure!(server.workbench().pane(id)?.is_asleep(), USED);
            ensure!(server.panes.links.has(second), "the agent has ended there");
            moving::take_over(&mut server.panes, id, second)
        })
        .await
    };
    let switched = switch.await;
    if switched.is_err() {
        jobs.ask(move |server| close_second(server, second)).await;
    }
    switched
}

async fn come_home(jobs: &Jobs, id: PaneId, stamp: Stamp, successor: Successor) -> Result<()> {
    let conversation = successor.conversation.id.clone();
    let second = ask(jobs, move |server| {
        ensure_unused(server, id, &stamp)?;
        moving::start_here(&mut server.panes, id, successor)
    });
    let second = second.await?;
    let arrived = await_arrival(jobs, id, &conversation).await;
    ask(jobs, move |server| {
        let is_unused = !moving::has_been_used(&server.panes, second);
        let moved = arrived.and_then(|()| is_unused.then_some(()).context(USED));
        match moved {
            Ok(()) => close_second(server, second),
            // If the user has closed the pane, the original stays in the second.
            Err(_) => _ = moving::take_over(&mut server.panes, id, second),
        }
        moved
    })
    .await
}

fn close_second(server: &mut Server, second: PaneId) {
    if server.workbench().panes.contains_key(&second) {
        server.panes.close(second);
    }
}
