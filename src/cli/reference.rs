//! Writes the reference pages from the command table and the default keys, and fails if the
//! committed ones differ.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use super::manual;
use crate::config::Config;
use crate::term::COPY_KEYS;
use crate::ui::menus;

const GENERATED: &str = "Generated: UPDATE_DOCS=1 cargo test --lib reference";

fn check(page: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    let text = match page.ends_with(".md") {
        true => format!("<!-- {GENERATED} -->\n\n{text}"),
        false => format!(".\\\" {GENERATED}\n{text}"),
    };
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
         Views show their own\nkeys in their border, and `C-b ?` lists them all. To change any, see [configuration](configuration.md#keys).\n\n\
         | Keys | Does | Command |\n|---|---|---|\n",
    );
    for (keys, help, line) in menus::bindings(&config) {
        writeln!(text, "| {} | {help} | {} |", code(&keys), code(&line)).unwrap();
    }
    text += "\n## Copy mode\n\n| Keys | Does |\n|---|---|\n";
    for (keys, help) in COPY_KEYS {
        writeln!(text, "| {} | {help} |", code(keys)).unwrap();
    }
    check("keys.md", &text);
}

#[test]
fn the_man_page_is_current() {
    check("superterm.1", &manual::page().unwrap());
}

#[test]
fn the_page_of_commands_is_current() {
    let mut text = String::from(
        "# Commands\n\nRun them as `superterm [-s NAME] COMMAND`, type them after `C-b :`, or bind them to a key. \
         A command acts on\nthe session that `-s` names, else the one that it runs inside, else the current project's.\n",
    );
    let mut section = "";
    for entry in &manual::by_family() {
        let family = manual::family(entry);
        if std::mem::replace(&mut section, family) != family {
            write!(text, "\n## {family}\n\n| Command | Does |\n|---|---|\n").unwrap();
        }
        let details: String = manual::details(entry)
            .map(|(name, facts)| format!("<br>{}: {facts}", code(&name)))
            .collect();
        writeln!(text, "| {} | {}.{details} |", code(&manual::usage(entry)), entry.about).unwrap();
    }
    check("commands.md", &text);
}
