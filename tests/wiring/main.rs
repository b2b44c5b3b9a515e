//! A session's wiring files, and real shells started with them.

#[path = "../support/mod.rs"]
pub mod support;

mod launch;
mod shells;

use std::path::PathBuf;

use superterm::agent::catalog::Catalog;
use superterm::agent::pane::{Env, Wiring};
use support::Sandbox;

/// Wiring whose `superterm` only notes its arguments, in `~/calls`.
struct Session {
    sandbox: Sandbox,
    catalog: Catalog,
    wiring: Wiring,
    dir: PathBuf,
    exe: PathBuf,
}

impl Session {
    fn new(sandbox: Sandbox) -> Self {
        let exe =
            sandbox.script("super 'term", "#!/bin/sh\n{ printf '[%s]' \"$@\"; echo; } >>~/calls\n");
        let dir = sandbox.root().join("it's $wired");
        let catalog = Catalog::new(&Default::default());
        let wiring = Wiring::install(&dir, &exe, &catalog).unwrap();
        Self { sandbox, catalog, wiring, dir, exe }
    }

    fn configure(&mut self, agents: &str) {
        self.catalog = Catalog::new(&toml::from_str(agents).unwrap());
        self.wiring = Wiring::install(&self.dir, &self.exe, &self.catalog).unwrap();
    }

    fn env(&self) -> Env {
        self.sandbox.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn launch(
        &self,
        agent: &str,
        args: &[&str],
        resume: Option<&str>,
    ) -> anyhow::Result<(Vec<String>, Env)> {
        let args: Vec<_> = args.iter().map(|arg| arg.to_string()).collect();
        let mut env = self.env();
        let argv = self.wiring.launch(self.catalog.get(agent)?, &args, resume, &mut env)?;
        Ok((argv.into_iter().map(|word| word.into_string().unwrap()).collect(), env))
    }
}
