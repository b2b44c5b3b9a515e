use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::known::KNOWN;
use super::proxy::Proxy;
use super::*;
use crate::protocol::run::Permission;
use crate::pty::env::Env;

/// A scratch home with the project `work` in it.
struct Home {
    path: PathBuf,
    env: Env,
    _directory: tempfile::TempDir,
}

impl Home {
    fn new(files: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap();
        for (name, text) in [("work/file", "")].iter().chain(files) {
            fs::create_dir_all(path.join(name).parent().unwrap()).unwrap();
            fs::write(path.join(name), text).unwrap();
        }
        let env = Env::from([("HOME".into(), path.clone().into())]);
        Self { path, env, _directory: directory }
    }

    fn confiner(&self, grant: &Grant) -> Confiner {
        let (work, means) = (self.path.join("work"), Means { seatbelt: true, ..Means::NONE });
        Confiner::with_means(&work, Permission::Workspace, grant, &self.env, means, "st".as_ref())
            .unwrap()
    }

    #[track_caller]
    fn expect(&self, grant: &Grant, expected: &[(&str, Access)]) {
        let confiner = self.confiner(grant);
        for (name, access) in expected {
            assert_eq!(confiner.policy().unwrap().access(&self.path.join(name)), *access, "{name}");
        }
    }
}

#[test]
fn a_key_is_told_by_its_name_or_its_shape() {
    let is_key = |line: &&str| {
        let (name, value) = line.split_once('=').unwrap();
        KNOWN.keys.is_in_variable(OsStr::new(name), OsStr::new(value))
    };
    let keys = [
        "AWS_SECRET_ACCESS_KEY=x",
        "PGPASSWORD=x",
        "npm_config__authToken=x",
        "MYSQL_PWD=x",
        "SSH_AUTH_SOCK=/tmp/agent",
        "DATABASE_URL=postgres://user:word@host/db",
        "FLAGS=--login ghp_0123456789abcdefghijklmn",
    ];
    let plain = [
        "PWD=/home/me",
        "GIT_AUTHOR_NAME=Me",
        "GIT_CONFIG_KEY_0=core.editor",
        "TOKENIZERS_PARALLELISM=2",
        "KEYTIMEOUT=5",
        "USE_AUTH=false",
        "DATABASE_URL=postgres://user@host:5432/db",
        "PATH=/opt/sk-learn-tools-2024-release/bin",
    ];
    assert_eq!(keys.iter().find(|line| !is_key(line)), None);
    assert_eq!(plain.iter().find(|line| is_key(line)), None);
}

#[test]
fn a_key_is_found_in_each_kind_of_settings() {
    let keys = [
        "//example.com/:_authToken=x\r",
        "\u{feff}export OPENAI_API_KEY='x'",
        "set -gx SERVICE_TOKEN x",
        "  npmAuthToken: x",
        "<password>x</password>",
        "[url \"https://me:word@example.com/\"]",
    ];
    let plain = [
        "//example.com/:_authToken=${NPM_TOKEN}",
        "export TOKEN=$(pass show service)",
        "signingkey = 0123ABCD",
        "helper = store",
        "[credential \"https://example.com\"]",
        "# If the key is missing, say so: it helps",
        "alias pass=gopass",
    ];
    assert_eq!(keys.iter().find(|line| !KNOWN.keys.is_in_line(line)), None);
    assert_eq!(plain.iter().find(|line| KNOWN.keys.is_in_line(line)), None);
}

#[test]
fn the_most_specific_rule_counts() {
    let files = [".cargo/credentials.toml", ".aws/config", "work/.env", ".claude/skills/a/run"];
    let mut home = Home::new(&files.map(|name| (name, "")));
    home.env.insert("XDG_CONFIG_HOME".into(), home.path.join("moved").into());
    let grant = Grant {
        writable: vec![home.path.join(".cargo")],
        readable: vec![home.path.join(".aws/config")],
        closed: vec![home.path.join("work/.env")],
        ..Grant::default()
    };
    home.expect(
        &grant,
        &[
            (".cargo/registry", Access::Write),
            (".cargo/credentials.toml", Access::Closed),
            (".aws/config", Access::Read),
            (".aws/credentials", Access::Closed),
            ("work/.env", Access::Closed),
            ("work/new", Access::Write),
            ("moved/gh/hosts.yml", Access::Closed),
            (".config/gh/hosts.yml", Access::Closed),
            (".claude/.credentials.json", Access::Closed),
            (".claude/skills/a/run", Access::Read),
            ("notes", Access::Read),
        ],
    );
}

#[test]
fn a_link_that_an_agent_planted_opens_nothing() {
    let mut home = Home::new(&[(".ssh/id", ""), ("letters/one", ""), ("tools/bin/tool", "")]);
    symlink(home.path.join(".ssh"), home.path.join("work/hooks")).unwrap();
    symlink(home.path.join("letters"), home.path.join("work/bin")).unwrap();
    let path = std::env::join_paths(["work/bin", "tools/bin"].map(|it| home.path.join(it)));
    home.env.insert("PATH".into(), path.unwrap());
    let protected = vec![home.path.join("work/hooks")];
    home.expect(
        &Grant { protected, closes_home: true, ..Grant::default() },
        &[
            (".ssh/id", Access::Closed),
            ("letters/one", Access::Closed),
            ("tools/bin/tool", Access::Read),
        ],
    );
}

#[test]
fn only_listed_hosts_and_ports_pass_the_proxy() {
    let listed = ["example.com", "*.example.org", "localhost:5432"].map(String::from);
    let proxy = Proxy::new(&listed, &Env::new());
    for (host, port, is_allowed) in [
        ("example.com", 443, true),
        ("EXAMPLE.com", 80, true),
        ("example.com", 22, false),
        ("a.example.com", 443, false),
        ("a.b.example.org", 443, true),
        ("badexample.org", 443, false),
        ("localhost", 5432, true),
        ("localhost", 80, false),
    ] {
        assert_eq!(proxy.allows(host, port), is_allowed, "{host}:{port}");
    }
    assert_eq!(proxy.local_ports(), [5432]);
}

#[test]
fn a_seatbelt_profile_has_every_rule_and_no_path() {
    let home = Home::new(&[]);
    let odd = home.path.join("\") (allow default) (\"");
    let grant = Grant { closed: vec![odd.clone()], network: Network::Closed, ..Grant::default() };
    let confiner = home.confiner(&grant);
    let command = seatbelt::command(confiner.policy().unwrap(), &"true".into());
    let words: Vec<_> = command.get_args().map(|word| word.to_str().unwrap()).collect();
    let profile = words[words.len() - 3];
    let place = |path: &Path| {
        let mut parameters =
            words.iter().filter_map(|word| word.strip_prefix("-D")?.split_once('='));
        let (name, _) = parameters.find(|(_, value)| Path::new(value) == path).unwrap();
        format!("(subpath (param \"{name}\")))")
    };
    assert!(profile.contains(&format!("(deny file-read-data file-write* {}", place(&odd))));
    assert!(profile.contains(&format!("network-outbound {}", place(&home.path.join("work")))));
    assert!(profile.contains("(deny network-outbound (remote ip))"));
    assert!(!profile.contains(home.path.to_str().unwrap()));
}
