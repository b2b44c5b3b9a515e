//! Fills the demo's scratch home: its programs, its settings and its project.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use toml::toml;

use super::scratch::Scratch;
use super::script::{STAND_INS, Script};
use crate::handoff::verdict::LastChecks;
use crate::store::{self, Database, Paths, SessionPaths};
use crate::workbench::SHELL;
use crate::{config, daemon};

const SETTINGS: &str = include_str!("../../../assets/demo/config.toml");
const PROJECT: [(&str, &str); 2] = [
    ("leap.sh", include_str!("../../../assets/demo/project/leap.sh")),
    ("test.sh", include_str!("../../../assets/demo/project/test.sh")),
];
const GIT_CONFIG: &str = "[user]\nname = Demo\nemail = demo@example.invalid\n\
    [init]\ndefaultBranch = main\n[core]\npager = cat\n";
/// What runs in the place of a real agent whose name is typed in the demo.
const REFUSAL: &str = "#!/bin/sh\necho 'The demo runs no real agent. C-b d ends it.' >&2\nexit 1\n";

/// Leaves this process in the project, and gives the project's session, which is not yet running.
pub fn furnish(scratch: &Scratch, paths: &Paths, script: &Script) -> Result<SessionPaths> {
    let (home, programs) = (scratch.home(), scratch.programs());
    let project = home.join("demo");
    for directory in [&project, &programs, &paths.config, &env::temp_dir()] {
        store::create_private(directory)?;
    }
    let settings = add_agents(&programs)?;
    fs::write(paths.config.join(config::FILE), format!("{SETTINGS}\n{settings}"))?;
    fs::write(home.join(".gitconfig"), GIT_CONFIG)?;
    // The system's profile may have set another PATH.
    let path = env::var("PATH").context("PATH is not UTF-8")?;
    let profile = format!("export PATH={}\nPS1='demo$ '\n", shlex::try_quote(&path)?);
    fs::write(home.join(".profile"), profile)?;

    env::set_current_dir(&project)?;
    PROJECT.iter().try_for_each(|(name, text)| fs::write(name, text))?;
    git(&["init", "--quiet", "--template="])?;
    git(&["add", "."])?;
    git(&["commit", "--quiet", "--message", "Tell leap years"])?;

    // So that the hand-off form proposes it.
    let session = paths.project_session(&project)?;
    store::create_private(&session.state)?;
    let (mut checks, mut database) = (LastChecks::default(), Database::new(session.store(), drop));
    checks.remember(&project, &script.check);
    checks.save(&mut database);
    database.finish();
    Ok(session)
}

/// Puts their programs in `programs`, and gives their tables for config.toml.
fn add_agents(programs: &Path) -> Result<toml::Table> {
    let mut agents = toml::Table::new();
    for (name, _) in config::built_in_agents().into_iter().filter(|(name, _)| name != SHELL) {
        fs::write(programs.join(&name), REFUSAL)?;
        fs::set_permissions(programs.join(&name), fs::Permissions::from_mode(0o700))?;
        agents.insert(name, toml! { enabled = false }.into());
    }
    let superterm = daemon::installed_path()?;
    symlink(&superterm, programs.join("superterm"))?;
    for name in STAND_INS {
        // Under its own name, since an ACP agent may write the folders named after its program.
        let program = programs.join(name);
        symlink(&superterm, &program)?;
        let (program, title) = (program.to_string_lossy(), format!("{name} (scripted)"));
        let program = program.as_ref();
        let table = toml! {
            title = title
            command = [program, "internal", "demo", "pane"]
            acp = [program, "internal", "demo", "acp", name]
        };
        agents.insert(name.into(), table.into());
    }
    Ok(toml::Table::from_iter([("agents".into(), agents.into())]))
}

fn git(args: &[&str]) -> Result<()> {
    let output = Command::new("git").args(args).output().context("the demo needs git")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`git {}` has failed: {}", args[0], complaint.trim());
    Ok(())
}
