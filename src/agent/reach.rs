//! How much an agent may do, so that nothing which comes from it gets more.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::pane::AgentInPane;
use crate::daemon::OffLoop;
use crate::protocol::Route;
use crate::protocol::run::Permission;
use crate::pty::env::Env;

/// What it takes to tell the reach of an agent in a pane.
pub struct Inquiry {
    pub agent: AgentInPane,
    pub env: Env,
    pub directory: PathBuf,
}

impl Inquiry {
    /// This reads the agent's settings and its log.
    pub fn reach(&self, _: &OffLoop) -> Reach {
        self.agent.reach(&self.env, &self.directory)
    }

    pub fn route(&self) -> Route {
        self.agent.route()
    }
}

/// What an agent in a pane, or a run, may do unasked.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    pub permission: Permission,
    /// Whether its commands have the network.
    pub has_network: bool,
    /// Where `workspace` writes, with no link in it.
    pub directory: PathBuf,
}

impl Reach {
    /// Fails, with the difference, if `other` may do something that this may not.
    pub fn ensure_covers(&self, other: &Self) -> Result<()> {
        if self.permission == Permission::Full {
            return Ok(());
        }
        ensure!(
            other.permission <= self.permission,
            "it has the permission `{}`, and the agent only `{}`",
            other.permission,
            self.permission
        );
        ensure!(self.has_network || !other.has_network, "it has the network, and the agent not");
        ensure!(
            other.permission == Permission::ReadOnly
                || other.directory.starts_with(&self.directory),
            "it writes in {}, and the agent only in {}",
            other.directory.display(),
            self.directory.display()
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::run::Permission::{Full, ReadOnly, Workspace};

    #[test]
    fn neither_permission_nor_network_nor_directory_may_be_wider() {
        let reach = |(permission, has_network, directory): (_, _, &str)| Reach {
            permission,
            has_network,
            directory: directory.into(),
        };
        for (own, other, is_covered) in [
            ((Workspace, true, "/a"), (Workspace, false, "/a/b"), true),
            ((Workspace, true, "/a"), (ReadOnly, true, "/"), true),
            ((Full, true, "/a"), (Full, true, "/"), true),
            ((Workspace, true, "/a"), (Workspace, true, "/ab"), false),
            ((Workspace, true, "/a"), (Full, true, "/a"), false),
            ((Workspace, false, "/a"), (ReadOnly, true, "/a"), false),
            ((ReadOnly, true, "/a"), (Workspace, true, "/a"), false),
        ] {
            let covered = reach(own).ensure_covers(&reach(other));
            assert_eq!(covered.is_ok(), is_covered, "{own:?} {other:?}");
        }
    }
}
