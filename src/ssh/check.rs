//! Whether a pane could open on a host, and what it would find there.

use super::{Asker, Client, Destination, Failure, Transport, script};

const CHECK: &str = include_str!("../../assets/remote/check.sh");

#[derive(Debug, Clone)]
pub struct Checked {
    pub transport: Transport,
    pub tmux: String,
    /// Absolute, and without links.
    pub directory: String,
    /// Those asked about that the login shell finds.
    pub programs: Vec<String>,
    pub left: Vec<Left>,
    /// What a shell's pane runs there. All that was checked is outside it.
    pub remote_command: Option<String>,
}

/// A program that runs on a host and is shown in no pane.
#[derive(Debug, Clone)]
pub struct Left {
    pub id: String,
    /// What its pane was opened with.
    pub about: String,
    pub directory: String,
}

impl Left {
    pub(super) fn from_fact(fact: &[String]) -> Option<Self> {
        let [name, id, about, directory] = fact else { return None };
        (name == "left" && script::is_token(id)).then(|| Self {
            id: id.clone(),
            about: about.clone(),
            directory: directory.clone(),
        })
    }
}

impl Client {
    pub async fn check(
        &self,
        host: &Destination,
        directory: &str,
        programs: &[String],
        asker: &Asker,
    ) -> Result<Checked, Failure> {
        let variables = script::variables(&[("directory", directory)]);
        let text = format!("{variables}set -- {}\n{CHECK}", script::join(programs));
        let (channel, facts) = self.exec(host, &text, asker).await?;
        let said = |name: &'static str| {
            facts.iter().filter_map(move |fact| fact.get(1).filter(|_| fact[0] == name).cloned())
        };
        Ok(Checked {
            transport: channel.transport(),
            tmux: said("tmux").collect(),
            directory: said("directory").collect(),
            programs: said("found").collect(),
            left: facts.iter().filter_map(|fact| Left::from_fact(fact)).collect(),
            remote_command: channel.remote_command,
        })
    }
}
