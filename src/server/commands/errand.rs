//! Running an errand for a caller: showing how far it has come, stopping it, and keeping why it failed.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::{Caller, Reply, after, ssh};
use crate::daemon::OffLoop;
use crate::handoff::{Errand, StopSwitch};
use crate::protocol::Argument;
use crate::server::Server;
use crate::session::Session;
use crate::ssh::Asker;

pub fn ensure_free(server: &Server, root: &Path) -> Result<()> {
    let progress = server.handoffs.prospects.get(root).and_then(|prospect| prospect.progress());
    ensure!(
        progress.is_none(),
        "that work is busy ({}); wait, or stop it",
        progress.unwrap_or_default()
    );
    Ok(())
}

/// Does `work` on the pieces of work in `roots`, which must be free, and then `rest`. A script that
/// goes away stops it.
pub fn run<T: Send + 'static>(
    server: &mut Server,
    caller: &Caller,
    roots: Vec<PathBuf>,
    doing: &str,
    work: impl FnOnce(&Errand) -> Result<T> + Send + 'static,
    rest: impl FnOnce(&mut Server, &Caller, Result<T>) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let switch = StopSwitch::new(false);
    let hosting = roots.iter().find_map(|root| server.handoffs.working_in(root)?.hosting.as_ref());
    let asker =
        hosting.map_or_else(Asker::nobody, |it| ssh::asker_of(server, caller, &it.address.host));
    for root in roots {
        server.handoffs.prospects.begin_errand(root, doing, switch.clone());
    }
    let (variables, script) = (caller.environment(server), caller.progress());
    let (jobs, own_switch) = (server.jobs.clone(), switch.clone());
    let on_thread = move |session: &Session, off_loop: &OffLoop| {
        let show = |line: &str| {
            script.iter().for_each(|progress| _ = progress.show(line));
            let (switch, line) = (own_switch.clone(), line.to_owned());
            jobs.send(move |server| server.handoffs.prospects.show(&switch, &line));
        };
        let remark = |text: &str| script.iter().for_each(|progress| progress.remark(text));
        let stop = own_switch.subscribe();
        let errand = Errand {
            session,
            off_loop,
            caller: variables,
            asker,
            stop,
            show: &show,
            remark: &remark,
        };
        (crate::daemon::attempt("working on an errand", || work(&errand)), own_switch.clone())
    };
    let reply = after(server, caller, on_thread, |server, caller, (done, switch)| {
        for root in server.handoffs.prospects.held_by(&switch) {
            release(server, &root, done.as_ref().err());
        }
        rest(server, caller, done).map_err(|error| for_caller(caller, error))
    })?;
    Ok(reply.unless_abandoned(&server.jobs, move |_| _ = switch.send_replace(true)))
}

/// The errand has finished with this piece of work.
pub fn release(server: &mut Server, root: &Path, refusal: Option<&anyhow::Error>) {
    server.handoffs.prospects.end_errand(root, refusal.map(|error| format!("{error:#}")));
    server.handoffs.surveys.outdate();
    server.views.reviews.outdate();
}

/// The status bar has room for one line, and the work's view shows the rest.
pub fn for_caller(caller: &Caller, error: anyhow::Error) -> anyhow::Error {
    match format!("{error:#}").split_once('\n').filter(|_| caller.is_keys()) {
        Some((first, _)) => {
            Argument::of(&error).map_or_else(|| anyhow!("{first}"), |it| it.error(first))
        }
        None => error,
    }
}
