//! The ports that remote panes listen on, and where they are on this machine.

use super::{Pane, Workbench};
use crate::protocol::PortInfo;
use crate::ssh::Destination;

impl Workbench {
    /// Where a host's port is on this machine, if it is forwarded.
    pub fn local_port(&self, host: &Destination, port: u16) -> Option<u16> {
        let forward = self.forwards.iter().find(|it| it.host == *host && it.port == port);
        forward.map(|forward| forward.local)
    }

    pub fn ports_of(&self, pane: &Pane) -> Vec<PortInfo> {
        let Some(host) = pane.host().filter(|_| pane.is_live()) else { return Vec::new() };
        let describe = |&port| PortInfo { port, local: self.local_port(host, port) };
        pane.on_host.ports.iter().map(describe).collect()
    }
}
