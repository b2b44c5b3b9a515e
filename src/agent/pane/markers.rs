//! Takes out of a pane's environment what an agent, or another session, put there for its own
//! children. Settings and keys share the same prefixes, so every name is spelled out.

use std::ffi::OsStr;

use super::{AGENT_VARIABLE, Env, RESUME_VARIABLE, TYPED_VARIABLE};
use crate::agent::cli;

pub fn scrub(env: &mut Env) {
    let mut names = vec!["AI_AGENT", AGENT_VARIABLE, RESUME_VARIABLE, TYPED_VARIABLE];
    names.extend(cli::ALL.iter().flat_map(|cli| cli.markers(env)));
    for name in names {
        env.remove(OsStr::new(name));
    }
}

/// The names in `env` that a CLI has set. `markers` are names, separated by spaces, that only it
/// sets. `imposed` is what it sets so that its tools never wait for a person. The user may have set
/// the same names, so they count only with these values, and beside a marker.
pub fn find(
    env: &Env,
    markers: &'static str,
    imposed: &[(&'static str, &str)],
) -> Vec<&'static str> {
    let markers = markers.split_ascii_whitespace();
    let mut names: Vec<_> = markers.filter(|name| env.contains_key(OsStr::new(name))).collect();
    if !names.is_empty() {
        names.extend(imposed.iter().filter(|pair| is_set(env, pair)).map(|(name, _)| name));
    }
    names
}

pub fn is_set(env: &Env, (name, value): &(&str, &str)) -> bool {
    env.get(OsStr::new(name)).is_some_and(|found| found == value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubbed(pairs: &str) -> String {
        let pairs = pairs.split(' ').map(|pair| pair.split_once('=').unwrap());
        let mut env: Env = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        scrub(&mut env);
        env.keys().map(|name| name.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_agents_markers_go_with_what_it_imposed() {
        assert_eq!(
            scrubbed("CLAUDECODE=1 CLAUDE_CODE_ENTRYPOINT=cli GIT_EDITOR=true AI_AGENT=x"),
            ""
        );
        assert_eq!(scrubbed("CODEX_THREAD_ID=a NO_COLOR=1 PAGER=less SUPERTERM_AGENT=4"), "PAGER");
        assert_eq!(scrubbed("TERM=dumb NO_COLOR=1 GIT_TERMINAL_PROMPT=0"), "TERM");
    }

    #[test]
    fn the_users_settings_and_keys_stay() {
        assert_eq!(
            scrubbed(
                "CLAUDECODE=1 CLAUDE_CODE_OAUTH_TOKEN=k CODEX_HOME=h NO_COLOR=1 PI_CODING_AGENT_DIR=d"
            ),
            "CLAUDE_CODE_OAUTH_TOKEN CODEX_HOME NO_COLOR PI_CODING_AGENT_DIR"
        );
    }
}
