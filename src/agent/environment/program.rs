//! Finds an agent's CLI where no confined agent can have put it.

use std::env::{join_paths, split_paths};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};

use crate::agent::catalog::{Agent, locate};

/// Makes the agent's commands pass over what `path` has inside `project`, such as `.venv/bin`. The
/// CLI itself runs unconfined, and an agent that may write in the project could plant one there.
pub fn avoid_project(agent: &mut Agent, path: &OsStr, project: &Path) -> Result<()> {
    let is_outside = |directory: &Path| {
        directory.is_absolute()
            && !directory.starts_with(project)
            && !directory.canonicalize().is_ok_and(|real| real.starts_with(project))
    };
    if split_paths(path).all(|directory| is_outside(&directory)) {
        return Ok(());
    }
    let outside = join_paths(split_paths(path).filter(|directory| is_outside(directory)))?;
    let name = agent.name.clone();
    let find = |program: &str| match (locate(program, &outside), locate(program, path)) {
        (None, Some(inside)) => bail!(
            "{} lies in the project, where an agent could have written it; to use it all the \
             same, give its whole path as `command` under [agents.{name}] in config.toml",
            inside.display()
        ),
        (found, _) => Ok(found),
    };
    for words in [&mut agent.command].into_iter().chain(&mut agent.acp) {
        let Some(program) = words.first().filter(|name| !name.contains('/')) else { continue };
        let Some(program) = find(program)? else { continue };
        let interpreter = interpreter_of(&program).map(|name| find(&name)).transpose()?.flatten();
        let found = interpreter.into_iter().chain([program]);
        let found = found.map(|file| file.to_string_lossy().into_owned());
        words.splice(..1, found.collect::<Vec<_>>());
    }
    Ok(())
}

/// The name in a script's `#!/usr/bin/env NAME`.
fn interpreter_of(program: &Path) -> Option<String> {
    let mut start = [0; 128];
    let count = File::open(program).ok()?.read(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start[..count]);
    let name = start.lines().next()?.strip_prefix("#!/usr/bin/env ")?.trim();
    (!name.contains(' ')).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::agent::catalog::Catalog;

    #[test]
    fn neither_a_cli_nor_its_interpreter_is_taken_from_the_project() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for name in ["bin/pi", "bin/node", "p/venv/pi", "p/venv/node", "p/venv/codex"] {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), "#!/usr/bin/env node\n").unwrap();
            fs::set_permissions(at(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let path = join_paths([at("p/venv"), at("bin")]).unwrap();
        let found = |name: &str| {
            let mut agent = Catalog::new(&Default::default()).get(name).unwrap().clone();
            avoid_project(&mut agent, &path, &at("p")).map(|()| agent.command)
        };
        let wanted = ["bin/node", "bin/pi"].map(|name| at(name).display().to_string());
        assert_eq!(found("pi").unwrap(), wanted);
        assert!(found("codex").unwrap_err().to_string().contains("[agents.codex]"));
        assert_eq!(found("claude").unwrap(), ["claude"]);
    }
}
