//! Takes out of a pane's environment what an agent, or another session, put there for its own
//! children. Settings and keys share the same prefixes, so every name is spelled out.

use std::ffi::OsStr;

use super::{AGENT_VARIABLE, Env, RESUME_VARIABLE, TYPED_VARIABLE};

struct Launcher {
    /// Names that only this program sets.
    markers: &'static str,
    /// What it sets so that its tools never wait for a person. The user may have set the same
    /// names, so they go only with these values, and beside a marker.
    imposed: &'static [(&'static str, &'static str)],
}

const LAUNCHERS: [Launcher; 3] = [
    Launcher {
        markers: "CLAUDECODE CLAUDE_CODE_CHILD_NOTES_DIR CLAUDE_CODE_CHILD_SESSION \
            CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_MESSAGING_SOCKET \
            CLAUDE_CODE_MESSAGING_TOKEN CLAUDE_CODE_PERSONS_COREDUMP_FILTER \
            CLAUDE_CODE_SESSION_ATTENDED CLAUDE_CODE_SESSION_ID \
            CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS CLAUDE_EFFORT CLAUDE_PID",
        imposed: &[
            ("COREPACK_ENABLE_AUTO_PIN", "0"),
            ("GIT_EDITOR", "true"),
            ("NoDefaultCurrentDirectoryInExePath", "1"),
        ],
    },
    Launcher {
        markers: "CODEX_APPLY_PATCH_PRESERVE_LINE_ENDINGS CODEX_CI CODEX_MANAGED_BY_BUN \
            CODEX_MANAGED_BY_NPM CODEX_MANAGED_BY_PNPM CODEX_MANAGED_BY_VITE_PLUS \
            CODEX_MANAGED_PACKAGE_ROOT CODEX_PERMISSION_PROFILE CODEX_SANDBOX \
            CODEX_SANDBOX_NETWORK_DISABLED CODEX_SESSION_ID CODEX_THREAD_ID CODEX_TOOL_CALL_ID \
            CODEX_VERSION",
        imposed: &[("GH_PAGER", "cat"), ("GIT_PAGER", "cat"), ("NO_COLOR", "1"), ("PAGER", "cat")],
    },
    Launcher {
        markers: "PI_CODING_AGENT PI_MODEL PI_PROVIDER PI_REASONING_LEVEL PI_SESSION_FILE \
            PI_SESSION_ID",
        imposed: &[],
    },
];

/// Kimi sets no marker of its own, only this pair and `TERM=dumb`.
const KIMI_IMPOSED: [(&str, &str); 2] = [("GIT_TERMINAL_PROMPT", "0"), ("NO_COLOR", "1")];

pub fn scrub(env: &mut Env) {
    let is_set = |env: &Env, (name, value): &(&str, &str)| {
        env.get(OsStr::new(name)).is_some_and(|v| v == value)
    };
    let mut names = vec!["AI_AGENT", AGENT_VARIABLE, RESUME_VARIABLE, TYPED_VARIABLE];
    for Launcher { markers, imposed } in &LAUNCHERS {
        let markers = markers.split_ascii_whitespace();
        if markers.clone().any(|name| env.contains_key(OsStr::new(name))) {
            names.extend(markers);
            names.extend(imposed.iter().filter(|pair| is_set(env, pair)).map(|(name, _)| name));
        }
    }
    if is_set(env, &("TERM", "dumb")) && KIMI_IMPOSED.iter().all(|pair| is_set(env, pair)) {
        names.extend(KIMI_IMPOSED.map(|(name, _)| name));
    }
    for name in names {
        env.remove(OsStr::new(name));
    }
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
