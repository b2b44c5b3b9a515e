//! The `ssh` commands.

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::{Listing, Target};

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum SshCommand {
    /// Check that a pane can open on a host, and print what is there
    Check {
        /// An alias from your ssh config, or user@host[:port]
        host: String,
        /// Absolute, or beginning with ~
        #[arg(default_value = "~")]
        dir: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Choose a host, a directory and a program for a new pane
    Open {
        /// Without one, choose from your ssh config
        host: Option<String>,
        /// Asked for if left out
        dir: Option<String>,
    },
    /// List the programs that were left running on a host
    List {
        /// An alias from your ssh config, or user@host[:port]
        host: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Open a pane on a program that was left running, and print its id
    Adopt {
        /// An alias from your ssh config, or user@host[:port]
        host: String,
        /// As `ssh list` gives it
        id: String,
    },
    /// Bring a host's port to this machine's loopback, and print the port here
    Forward(ForwardPort),
    /// List the forwarded ports
    Ports(Listing),
    /// Put the clipboard's image on a pane's host, and paste its path
    PasteImage(Target),
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct ForwardPort {
    /// Without one, forward every port that the pane listens on
    #[arg(requires = "port")]
    pub host: Option<String>,
    /// On the host's loopback
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub port: Option<u16>,
    /// End the forwarding
    #[arg(long, requires = "host")]
    pub stop: bool,
}
