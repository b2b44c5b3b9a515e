//! Writes the reference pages from the command table and the default keys, and fails if the
//! committed ones differ.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use clap::Arg;

use crate::command;
use crate::config::Config;
use crate::term::COPY_KEYS;
use crate::ui::menus;

const GENERATED: &str = "<!-- Generated: UPDATE_DOCS=1 cargo test --lib reference -->";

fn check(page: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    let text = format!("{GENERATED}\n\n{text}");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert!(
        fs::read_to_string(path).is_ok_and(|page| page == text),
        "docs/{page} is stale; {GENERATED}"
    );
}

fn code(text: &str) -> String {
    let text = text.replace('|', "\\|");
    if text.contains('`') { format!("`` {text} ``") } else { format!("`{text}`") }
}

#[test]
fn the_page_of_keys_is_current() {
    let config = Config::defaults().unwrap();
    let mut text = String::from(
        "# Keys\n\nThe prefix is `C-b`; pressed twice, it goes to the pane. No other key is taken from a pane. \
         Views show their own\nkeys in their border. To change any, see [configuration](configuration.md#keys).\n\n\
         | Keys | Does | Command |\n|---|---|---|\n",
    );
    for (keys, help, line) in menus::bindings(&config) {
        writeln!(text, "| {} | {help} | {} |", code(&keys), code(line)).unwrap();
    }
    text += "\n## Copy mode\n\n| Keys | Does |\n|---|---|\n";
    for (keys, help) in COPY_KEYS {
        writeln!(text, "| {} | {help} |", code(keys)).unwrap();
    }
    check("keys.md", &text);
}

fn describe(arg: &Arg) -> Option<String> {
    let values: Vec<String> =
        arg.get_possible_values().iter().map(|value| code(value.get_name())).collect();
    let values = (arg.get_action().takes_values() && !values.is_empty())
        .then(|| format!("One of {}", values.join(", ")));
    let default = arg
        .get_default_values()
        .first()
        .filter(|_| arg.get_action().takes_values() && !arg.is_hide_default_value_set());
    let default = default.map(|value| format!("By default `{}`", value.display()));
    let facts: Vec<String> =
        [arg.get_help().map(ToString::to_string), values, default].into_iter().flatten().collect();
    (!facts.is_empty()).then(|| format!("<br>{}: {}.", code(&arg.to_string()), facts.join(". ")))
}

#[test]
fn the_page_of_commands_is_current() {
    let mut text = String::from(
        "# Commands\n\nRun them as `superterm [-s NAME] COMMAND`, type them after `prefix :`, or bind them to a key. \
         A command acts on\nthe session that `-s` names, else the one that it runs inside, else the current project's.\n",
    );
    let mut entries = command::entries();
    entries.sort_by_key(|entry| !entry.name.contains(' '));
    let mut section = "";
    for entry in &entries {
        let (name, about, definition) = (&entry.name, &entry.about, &entry.definition);
        let family = name.split_once(' ').map_or("Others", |(family, _)| family);
        if std::mem::replace(&mut section, family) != family {
            write!(text, "\n## {family}\n\n| Command | Does |\n|---|---|\n").unwrap();
        }
        let args = || {
            definition.get_arguments().filter(|arg| arg.get_id() != "help" && !arg.is_hide_set())
        };
        let usage = args().filter(|arg| arg.is_positional() || arg.is_required_set());
        let usage: String = usage
            .map(|arg| format!(" {}{arg}", if arg.is_last_set() { "-- " } else { "" }))
            .collect();
        let details: String = args().filter_map(describe).collect();
        writeln!(text, "| {} | {about}.{details} |", code(&format!("{name}{usage}"))).unwrap();
    }
    check("commands.md", &text);
}
