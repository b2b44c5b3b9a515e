//! The commands for hand-offs on a host: starting them there, and landing the work on its own projects.

use std::sync::{Arc, Weak};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::runtime::Handle;

use super::{Caller, DONE, Reply, after, after_future, ssh, when};
use crate::command::{Command, HandoffCommand, NewHandoff, PublishOptions, Verdict};
use crate::daemon::OffLoop;
use crate::handoff::hosted::{Address, Call, HostSession, Hosting, News};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::protocol::{ErrorKind, Outcome, Route};
use crate::server::handoffs::flow;
use crate::server::waiters::Awaited;
use crate::server::{Server, hosted};
use crate::session::Session;
use crate::ssh::Failure;
use crate::ui::Overlay;

const LOCAL: &str = NewHandoff::LOCAL;

/// Does `work` with a host's session on a thread. A login's questions go to the caller's terminal.
pub fn with_host<T: Send + 'static>(
    server: &Server,
    caller: &Caller,
    address: Address,
    work: impl FnOnce(&mut HostSession) -> Result<T> + Send + 'static,
    rest: impl FnOnce(&mut Server, &Caller, Result<T>) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let asker = ssh::asker_of(server, caller, &address.host);
    let session = server.session.clone();
    // No upgrade waits for this, since what it has begun there goes on.
    let done = crate::daemon::off_loop(move |_| work(&mut address.open(&session, asker)?));
    after_future(server, caller, done, rest)
}

/// The executor and the host of each hand-off that `new` asks for. Hosts pair with agents in order,
/// and one of either stands for all.
pub fn entrants(server: &Server, new: &NewHandoff) -> Result<Vec<(Route, Option<Hosting>)>> {
    let (agents, hosts) = (&new.agents, &new.hosts);
    if hosts.is_empty() {
        return Ok(agents.iter().map(|route| (route.clone(), None)).collect());
    }
    let count = agents.len().max(hosts.len());
    ensure!(
        [agents.len(), hosts.len()].iter().all(|given| [1, count].contains(given)),
        "give one --host for all, or one for each --agent; `{LOCAL}` is this machine"
    );
    let is_one_host = hosts.iter().all(|host| *host == hosts[0] && host != LOCAL);
    let project = new.cwd.clone().filter(|_| new.is_in_hosts_project());
    ensure!(
        project.is_none() || is_one_host,
        "a project on a host has all its executors on that host"
    );
    project.as_deref().map(ssh::ensure_remote_directory).transpose()?;
    let known =
        server.handoffs.iter().find_map(|it| Some(it.hosting.as_ref()?.address.session.clone()));
    let session = known.unwrap_or_else(|| format!("hosted-{:.8}", crate::ssh::script::token()));
    let entrant = |(route, host): (&Route, &String)| {
        let host = (host != LOCAL).then(|| ssh::destination(host)).transpose()?;
        let hosting =
            |host| Hosting::new(Address { host, session: session.clone() }, project.clone());
        Ok((route.clone(), host.map(hosting)))
    };
    agents.iter().cycle().zip(hosts.iter().cycle()).take(count).map(entrant).collect()
}

/// Goes on with `new` once it has its machine's default route. No host chooses what runs elsewhere.
pub fn with_default_route(
    server: &mut Server,
    caller: &Caller,
    mut new: NewHandoff,
) -> Result<Reply> {
    if new.hosts == [LOCAL] {
        new.hosts.clear();
        return super::dispatch(server, caller, HandoffCommand::New(new).into());
    }
    let is_only = |host: &&String| *host != LOCAL && new.hosts.iter().all(|other| other == *host);
    let host = new.hosts.first().filter(is_only);
    let host = host.context("give an --agent, since each machine has its own default")?;
    let address = Address::shared(ssh::destination(host)?);
    with_host(
        server,
        caller,
        address,
        |host| host.call(&Call::DefaultRoute),
        |server, caller, route| {
            new.agents.push(route?);
            super::dispatch(server, caller, HandoffCommand::New(new).into())
        },
    )
}

/// Has a login for this hand-off ask the caller.
pub fn note_caller(server: &mut Server, caller: &Caller, id: HandoffId) {
    let hosting = server.handoffs.get(id).ok().and_then(|handoff| handoff.hosting.as_ref());
    let asker = hosting.map(|hosting| ssh::asker_of(server, caller, &hosting.address.host));
    server
        .handoffs
        .contact(id)
        .into_iter()
        .zip(asker)
        .for_each(|(it, asker)| it.asker = Some(asker));
}

/// Carries out a command for a hand-off that has a host, where that makes a difference. None if it
/// is carried out as any other.
pub fn run(
    server: &mut Server,
    caller: &Caller,
    command: &HandoffCommand,
) -> Option<Result<Reply>> {
    use HandoffCommand::*;
    let ids = match command {
        Accept { ids, options } if !options.edit => ids.clone(),
        Resume { ids } => ids.clone(),
        Update { id } | Undo { id } | Pane { id } | Publish { id, .. } | Discard { id, .. } => {
            vec![*id]
        }
        Diff { id, .. } | Show { id, .. } | Stop { id, .. } | Answer { id, .. } => vec![*id],
        _ => return None,
    };
    let hosting = |id: &HandoffId| server.handoffs.get(*id).ok()?.hosting.clone();
    let hosted = ids.iter().filter_map(|id| Some((*id, hosting(id)?)));
    let (id, first) = hosted.min_by_key(|(_, hosting)| hosting.project.is_none())?;
    let Hosting { address, project, is_away, contact, .. } = first;
    let is_at_work = server.handoffs.get(id).ok()?.attempt.is_busy();
    Some(match command.clone() {
        Pane { .. } => Err(anyhow!("its conversation is on {}; rework it instead", address.host)),
        Resume { .. } if contact.is_lost => log_in(server, caller, address),
        Discard { force, .. } if contact.is_lost => abandon(server, caller, id, force),
        Answer { verdict, approval, .. } => {
            answer(server, caller, id, approval, verdict == Verdict::Allow)
        }
        Stop { race: false, .. } if contact.is_lost => {
            let stopped = flow(server, id).and_then(|mut flow| flow.stop());
            let said = format!("It stops once {} answers", address.host);
            caller.tell(server, &said);
            stopped.map(|()| Reply::line(said))
        }
        _ if project.is_none() => return None,
        Resume { .. } => return None,
        Stop { race, .. } if is_at_work || race || !is_away => return None,
        Show { .. } => show(server, caller, id),
        command @ (Diff { .. } | Stop { .. }) => pass_on(server, caller, address, command.into()),
        Discard { force: false, .. } if caller.is_keys() => {
            let question =
                format!("Discard hand-off {id}? Its work stays on its branch on {}.", address.host);
            caller
                .open(
                    server,
                    Overlay::Confirm { question, command: Discard { id, force: true }.into() },
                )
                .and(DONE)
        }
        Discard { .. }
            if server.handoffs.get(id).ok()?.hosting.as_ref()?.state.directory.is_none() =>
        {
            return None;
        }
        Publish { options, .. } if caller.is_keys() => {
            let (there, theirs) = (address.clone(), move |options| Publish { id, options });
            let push = move |server: &mut Server, caller: &Caller, options| {
                land(server, caller, ids, there, theirs(options))
            };
            let command = move |options| Command::from(theirs(options));
            publish_by_keys(server, caller, address, options, command, command, push)
        }
        command => land(server, caller, ids, address, command),
    })
}

/// Answers the approval that was `shown`, or else the one that is open.
pub fn answer(
    server: &Server,
    caller: &Caller,
    id: HandoffId,
    shown: Option<u64>,
    allow: bool,
) -> Result<Reply> {
    let hosting = server.handoffs.get(id)?.hosting.as_ref().context("it has no host")?;
    let approval = shown.or(hosting.state.asks.as_ref().map(|(approval, _)| *approval));
    let approval = approval.with_context(|| format!("hand-off {id} waits for no approval"))?;
    let send = move |host: &mut HostSession| host.call::<()>(&Call::Answer { id, approval, allow });
    with_host(server, caller, hosting.address.clone(), send, |_, _, sent| sent.and(DONE))
}

/// A reply from the inbox reaches the executor as notes.
pub fn reply(server: &mut Server, caller: &Caller, id: HandoffId, text: &str) -> Result<Reply> {
    let next = server.handoffs.get_mut(id)?.rework(text, None)?;
    note_caller(server, caller, id);
    flow(server, id)?.advance(next);
    DONE
}

fn show(server: &mut Server, caller: &Caller, id: HandoffId) -> Result<Reply> {
    let ask = hosted::ask_again(server.handoffs.get(id)?);
    let work = move |session: &Session, _: &OffLoop| ask.map_or(Ok(None), |ask| ask(session));
    after(server, caller, work, move |server, _, report| {
        hosted::take_answer(server, id, report);
        Ok(Outcome::Handoff(server.handoffs.describe(server.handoffs.get(id)?).into()).into())
    })
}

/// Has a session on a host carry out a command that changes no state here.
pub fn pass_on(
    server: &Server,
    caller: &Caller,
    address: Address,
    command: Command,
) -> Result<Reply> {
    let progress = caller.progress();
    let show = move |line: &str| progress.iter().for_each(|it| it.remark(line));
    let run = move |host: &mut HostSession| host.run(command, &show);
    with_host(server, caller, address, run, |server, caller, outcome| {
        server.views.reviews.outdate();
        shown(outcome.map_err(|error| super::errand::for_caller(caller, error))?)
    })
}

/// Other outcomes would have the caller's own process do something.
fn shown(outcome: Outcome) -> Result<Reply> {
    use Outcome::*;
    ensure!(
        matches!(outcome, Done | Text(_) | Patch(_) | Worktrees(_)),
        "the host answered out of turn"
    );
    Ok(outcome.into())
}

fn ensure_at_rest(server: &Server, ids: &[HandoffId], address: &Address) -> Result<()> {
    for id in ids {
        let handoff = server.handoffs.get(*id)?;
        let is_there = handoff.on_hosts_project().is_some_and(|it| it.address == *address);
        ensure!(is_there, "hand-off {id} is not on {}, so accept it apart", address.host);
        ensure!(!handoff.is_busy(), "hand-off {id} is still at work; wait, or stop it");
    }
    Ok(())
}

/// Has the twins carry out a command. They are followed from before it is sent, since it may set an
/// executor to work, and the link may be lost.
fn land(
    server: &mut Server,
    caller: &Caller,
    mut ids: Vec<HandoffId>,
    address: Address,
    command: HandoffCommand,
) -> Result<Reply> {
    ids.sort();
    ids.dedup();
    ensure_at_rest(server, &ids, &address)?;
    caller.tell(server, format!("Asking {}…", address.host));
    let gives_up = matches!(command, HandoffCommand::Discard { force: true, .. });
    let (progress, jobs, first) = (caller.progress(), server.jobs.clone(), ids[0]);
    let (followed, there) = (ids.clone(), address.clone());
    let work = move |host: &mut HostSession| {
        let under_way = Arc::new(());
        let watch = Arc::downgrade(&under_way);
        let begun = jobs.ask(move |server| {
            follow_command(server, &followed, &there, &watch).map(|()| server.saved())
        });
        let saved = Handle::current().block_on(begun).context("the session has ended")??;
        Handle::current().block_on(saved);
        Ok(host.run(command.into(), &|line| {
            progress.iter().for_each(|progress| progress.remark(line));
            let line = line.lines().next().map(Into::into);
            jobs.send(move |server| {
                server.handoffs.contact(first).into_iter().for_each(|it| it.notice = line.clone())
            });
        }))
    };
    with_host(server, caller, address, work, move |server, caller, sent| {
        let is_gone = |error: &_| ErrorKind::of(error) == Some(ErrorKind::Missing);
        let outcome = match sent {
            Err(error) if gives_up && error.is::<Failure>() => {
                return abandon(server, caller, first, true);
            }
            Ok(Err(error)) if gives_up && is_gone(&error) => {
                return abandon(server, caller, first, true).and(Ok(Reply::line("Discarded")));
            }
            Ok(Err(error)) if error.is::<Failure>() => {
                bail!("{error:#}; what became of it shows once the host answers")
            }
            sent => sent?,
        };
        let refusal = outcome.as_ref().err().map(|error| format!("{error:#}"));
        for id in &ids {
            server.handoffs.contact(*id).into_iter().for_each(|it| it.refusal.clone_from(&refusal));
            server.handoffs.get(*id)?.hosting.iter().for_each(Hosting::nudge);
        }
        let reply = outcome.map_err(|error| super::errand::for_caller(caller, error));
        once_heard(server, ids, reply.and_then(shown))
    })
}

fn follow_command(
    server: &mut Server,
    ids: &[HandoffId],
    address: &Address,
    command: &Weak<()>,
) -> Result<()> {
    ensure_at_rest(server, ids, address)?;
    for id in ids {
        let hosting = server.handoffs.get_mut(*id)?.hosting.as_mut().context("it has no host")?;
        hosting.begin_command(command.clone());
        flow(server, *id)?.follow(false);
    }
    Ok(())
}

fn once_heard(server: &mut Server, mut ids: Vec<HandoffId>, reply: Result<Reply>) -> Result<Reply> {
    ids.retain(|id| server.handoffs.get(*id).is_ok_and(|handoff| handoff.is_away()));
    let Some(&id) = ids.first() else {
        server.views.reviews.outdate();
        return reply;
    };
    Ok(when(server, Awaited::Handoff(id), None, |server| once_heard(server, ids, reply)))
}

/// Goes on with `push` only if what would go is what the user was shown. `theirs` is the command
/// for the host, and `again` the one that the user confirms.
pub fn publish_by_keys(
    server: &Server,
    caller: &Caller,
    address: Address,
    options: PublishOptions,
    theirs: impl FnOnce(PublishOptions) -> Command,
    again: impl FnOnce(PublishOptions) -> Command + Send + 'static,
    push: impl FnOnce(&mut Server, &Caller, PublishOptions) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let dry_run = theirs(PublishOptions { dry_run: true, shown: None, ..options.clone() });
    let host = address.host.clone();
    let ask = move |there: &mut HostSession| there.command(dry_run);
    with_host(server, caller, address, ask, move |server, caller, outcome| {
        let Outcome::Text(outgoing) = outcome? else { bail!("the host answered out of turn") };
        if options.shown.as_ref() == Some(&outgoing) {
            return push(server, caller, PublishOptions { shown: None, ..options });
        }
        let question = format!("Publish from {host}?\n{outgoing}");
        let command = again(PublishOptions { shown: Some(outgoing), ..options });
        caller.open(server, Overlay::Confirm { question, command }).and(DONE)
    })
}

/// One login brings back all that wait for that host.
fn log_in(server: &Server, caller: &Caller, address: Address) -> Result<Reply> {
    let host = address.host.clone();
    with_host(
        server,
        caller,
        address,
        |_| Ok(()),
        move |server, _, reached| {
            let all = server.handoffs.iter().filter_map(|handoff| handoff.hosting.as_ref());
            all.filter(|it| it.address.host == host && reached.is_ok()).for_each(Hosting::nudge);
            reached.and(DONE)
        },
    )
}

/// Gives up a hand-off whose host is not heard.
fn abandon(server: &mut Server, caller: &Caller, id: HandoffId, force: bool) -> Result<Reply> {
    let command = HandoffCommand::Discard { id, force: true }.into();
    let why = "Its host does not answer, so what was done there since cannot be brought here.";
    if !force {
        ensure!(caller.is_keys(), "{why} Add --force to discard it anyway");
        let question = format!("Discard hand-off {id}? {why}");
        return caller.open(server, Overlay::Confirm { question, command }).and(DONE);
    }
    let acceptance = server.handoffs.get(id)?.acceptance;
    ensure!(acceptance == Acceptance::Pending, "hand-off {id} is {acceptance}");
    flow(server, id)?.hear_from_host(News::Stopped);
    let handoff = server.handoffs.get_mut(id)?;
    if handoff.on_hosts_project().is_none() {
        return super::dispatch(server, caller, command);
    }
    handoff.end_discard(true);
    Ok(Reply::line("Discarded here; its host is told once it answers"))
}
