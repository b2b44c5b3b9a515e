//! The commands that concern a host: starting hand-offs and worktrees there, and landing the work
//! on its own projects.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Caller, DONE, Reply, after, after_future, ssh, when};
use crate::command::{
    Command, HandoffCommand, NewHandoff, NewPane, PublishOptions, WorktreeCommand,
};
use crate::daemon::OffLoop;
use crate::handoff::hosted::{Address, Call, HostSession, Hosting};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::protocol::{Outcome, Route};
use crate::server::handoffs::flow;
use crate::server::waiters::Awaited;
use crate::server::{Server, hosted};
use crate::session::Session;
use crate::ssh::{Destination, Failure};
use crate::ui::Overlay;

const LOCAL: &str = NewHandoff::LOCAL;

/// Does `work` with a host's session on a thread. A login's questions go to the caller's terminal.
fn with_host<T: Send + 'static>(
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

/// Goes on with `new` once it has the first host's default route.
pub fn with_default_route(server: &Server, caller: &Caller, mut new: NewHandoff) -> Result<Reply> {
    let host = new.hosts.iter().find(|host| *host != LOCAL).context("give an --agent")?;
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
    let (id, first) = ids.iter().find_map(|id| Some((*id, hosting(id)?)))?;
    let Hosting { address, project, is_away, contact, .. } = first;
    let is_at_work = server.handoffs.get(id).ok()?.attempt.is_busy();
    Some(match command.clone() {
        Pane { .. } => Err(anyhow!("its conversation is on {}; rework it instead", address.host)),
        Resume { .. } if contact.is_lost => log_in(server, caller, address),
        Discard { force, .. } if contact.is_lost => abandon(server, caller, id, force),
        Answer { verdict, approval, .. } => {
            let allow = verdict == crate::command::Verdict::Allow;
            let shown = approval.or(server
                .handoffs
                .get(id)
                .ok()?
                .hosting
                .as_ref()?
                .state
                .asks
                .as_ref()
                .map(|it| it.0));
            let answer = move |host: &mut HostSession| {
                host.call::<()>(&Call::Answer {
                    id,
                    approval: shown.context("nothing asks")?,
                    allow,
                })
            };
            with_host(server, caller, address, answer, |_, _, answered| answered.and(DONE))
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
            publish_by_keys(server, caller, id, address, options)
        }
        command => land(server, caller, ids, address, command),
    })
}

fn show(server: &mut Server, caller: &Caller, id: HandoffId) -> Result<Reply> {
    let ask = hosted::ask_again(server.handoffs.get(id)?);
    let work = move |session: &Session, _: &OffLoop| ask.map_or(Ok(None), |ask| ask(session));
    after(server, caller, work, move |server, _, report| {
        hosted::take_answer(server, id, report);
        Ok(Outcome::Handoff(server.handoffs.describe(server.handoffs.get(id)?).into()).into())
    })
}

/// Has a session on a host carry out a command that changes nothing here.
pub fn pass_on(
    server: &Server,
    caller: &Caller,
    address: Address,
    command: Command,
) -> Result<Reply> {
    let progress = caller.progress();
    let show = move |line: &str| progress.iter().for_each(|it| it.remark(line));
    with_host(
        server,
        caller,
        address,
        move |host| host.run(command, &show),
        |_, _, outcome| shown(outcome?),
    )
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

/// Has the twins carry out a command, and then follows them, however that went.
fn land(
    server: &mut Server,
    caller: &Caller,
    ids: Vec<HandoffId>,
    address: Address,
    command: HandoffCommand,
) -> Result<Reply> {
    for id in &ids {
        let handoff = server.handoffs.get(*id)?;
        let is_there = handoff.on_hosts_project().is_some_and(|hosting| hosting.address == address);
        ensure!(is_there, "hand-off {id} is not on {}, so accept it apart", address.host);
        ensure!(!handoff.is_busy(), "hand-off {id} is still at work; wait, or stop it");
    }
    for id in &ids {
        let hosting = server.handoffs.get_mut(*id)?.hosting.as_mut().context("it has no host")?;
        hosting.is_away = true;
        hosting.contact.refusal = None;
        hosting.contact.notice = Some(format!("Asking {}", address.host));
    }
    let (progress, jobs, first) = (caller.progress(), server.jobs.clone(), ids[0]);
    let saved = server.saved();
    let work = move |host: &mut HostSession| {
        tokio::runtime::Handle::current().block_on(saved);
        host.run(command.into(), &|line| {
            progress.iter().for_each(|progress| progress.remark(line));
            let line = line.lines().next().map(Into::into);
            jobs.send(move |server| {
                server.handoffs.contact(first).into_iter().for_each(|it| it.notice = line.clone())
            });
        })
    };
    with_host(server, caller, address, work, move |server, caller, outcome| {
        let refusal = outcome.as_ref().err().map(|error| format!("{error:#}"));
        for id in &ids {
            server.handoffs.contact(*id).into_iter().for_each(|it| it.refusal.clone_from(&refusal));
            flow(server, *id)?.follow(false);
        }
        match outcome {
            Err(error) if error.is::<Failure>() => {
                bail!("{error:#}; what became of it shows once the host answers")
            }
            outcome => {
                let reply = outcome
                    .map_err(|error| super::errand::for_caller(caller, error))
                    .and_then(shown);
                once_heard(server, ids, reply)
            }
        }
    })
}

fn once_heard(server: &mut Server, mut ids: Vec<HandoffId>, reply: Result<Reply>) -> Result<Reply> {
    ids.retain(|id| server.handoffs.get(*id).is_ok_and(|handoff| handoff.is_away()));
    let Some(&id) = ids.first() else {
        server.views.reviews.outdate();
        return reply;
    };
    Ok(when(server, Awaited::Handoff(id), None, |server| once_heard(server, ids, reply)))
}

/// Nothing goes unless it is what the user was shown.
fn publish_by_keys(
    server: &Server,
    caller: &Caller,
    id: HandoffId,
    address: Address,
    options: PublishOptions,
) -> Result<Reply> {
    let dry_run = PublishOptions { dry_run: true, shown: None, ..options.clone() };
    let ask = move |host: &mut HostSession| {
        host.command(HandoffCommand::Publish { id, options: dry_run })
    };
    with_host(server, caller, address.clone(), ask, move |server, caller, outcome| {
        let Outcome::Text(outgoing) = outcome? else { bail!("the host answered out of turn") };
        if options.shown.as_ref() == Some(&outgoing) {
            let options = PublishOptions { shown: None, ..options };
            return land(
                server,
                caller,
                vec![id],
                address,
                HandoffCommand::Publish { id, options },
            );
        }
        let question = format!("Publish hand-off {id} from {}?\n{outgoing}", address.host);
        let options = PublishOptions { shown: Some(outgoing), ..options };
        let command = HandoffCommand::Publish { id, options }.into();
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
    flow(server, id)?.hear_from_host(crate::handoff::hosted::News::Stopped);
    let handoff = server.handoffs.get_mut(id)?;
    if handoff.on_hosts_project().is_none() {
        return super::dispatch(server, caller, command);
    }
    handoff.acceptance = Acceptance::Discarded;
    Ok(Reply::line("Discarded here; its worktree stays on its host"))
}

/// Makes and prepares the worktree on the host, and then opens the pane in it.
pub fn open_in_worktree(
    server: &mut Server,
    caller: &Caller,
    host: Destination,
    name: String,
    new: NewPane,
) -> Result<Reply> {
    let directory = new.cwd.clone().context("say which project on the host, with --cwd")?;
    ssh::ensure_remote_directory(&directory)?;
    caller.tell(server, format!("Preparing worktree {name} on {host}…"));
    let open =
        move |host: &mut HostSession| host.call::<PathBuf>(&Call::OpenWorktree { directory, name });
    with_host(server, caller, Address::shared(host), open, move |server, caller, directory| {
        super::open::new_pane(
            server,
            caller,
            NewPane { cwd: Some(directory?), worktree: None, ..new },
        )
    })
}

/// Passes on a command whose worktrees are named as `HOST:NAME`. None if they are this machine's.
pub fn run_on_worktrees(
    server: &mut Server,
    caller: &Caller,
    command: &WorktreeCommand,
) -> Option<Result<Reply>> {
    use WorktreeCommand::*;
    let mut theirs = command.clone();
    let mut hosts = Vec::new();
    let names = match &mut theirs {
        List { host, .. } => {
            hosts.push(host.take());
            Vec::new()
        }
        Accept { worktrees, .. } => worktrees.iter_mut().collect(),
        Check { worktree, .. } | Update { worktree } | Publish { worktree, .. } => vec![worktree],
        Stop { worktree } | Undo { worktree } | Remove { worktree: Some(worktree), .. } => {
            vec![worktree]
        }
        _ => return None,
    };
    for name in names {
        let parts = name.rsplit_once(':').filter(|_| !name.starts_with('/'));
        let parts = parts.map(|(host, name)| (host.to_owned(), name.to_owned()));
        hosts.push(parts.map(|(host, own)| {
            *name = own;
            host
        }));
    }
    let host = hosts.iter().flatten().next()?;
    let pass = || {
        ensure!(
            hosts.iter().all(|it| it.as_ref() == Some(host)),
            "accept each machine's worktrees apart"
        );
        pass_on(server, caller, Address::shared(ssh::destination(host)?), theirs.into())
    };
    Some(pass())
}
