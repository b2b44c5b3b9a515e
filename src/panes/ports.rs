//! The ports of hosts that the session brings to this machine.

use anyhow::{Context, Result, anyhow};

use super::Panes;
use crate::daemon::Background;
use crate::ssh::{Destination, Failure, Forward};

/// Gives the local port, which is the same number if that is free.
pub fn forward(panes: &mut Panes, host: &Destination, port: u16) -> Result<u16> {
    match panes.workbench.local_port(host, port) {
        Some(local) => Ok(local),
        None => start(panes, Forward { host: host.clone(), port, local: port }),
    }
}

pub fn stop_forward(panes: &mut Panes, host: &Destination, port: u16) -> Result<()> {
    let local = panes.workbench.local_port(host, port);
    let local = local.with_context(|| format!("port {port} of {host} is not forwarded"))?;
    panes.links.forwards.remove(&local);
    panes.workbench_mut().forwards.retain(|forward| forward.local != local);
    Ok(())
}

/// Listens again for those that an earlier server had.
pub(super) fn resume_forwards(panes: &mut Panes) {
    for forward in std::mem::take(&mut panes.workbench.forwards) {
        if let Err(error) = start(panes, forward) {
            panes.session.report(error);
        }
    }
}

fn start(panes: &mut Panes, mut forward: Forward) -> Result<u16> {
    let name = format!("port {} of {}", forward.port, forward.host);
    let listener = forward.listen().with_context(|| format!("cannot forward {name}"))?;
    let local = forward.local;
    let session = panes.session.clone();
    let report = move |failure: &Failure| session.report(anyhow!("{name}: {failure}"));
    let serving = forward.clone().serve(listener, panes.session.ssh(), report);
    panes.links.forwards.insert(local, Background::start(serving));
    panes.workbench_mut().forwards.push(forward);
    Ok(local)
}
