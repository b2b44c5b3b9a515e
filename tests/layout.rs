//! Holds `src/` to the layers in `docs/architecture.md`, and its files to a size.

use std::fs;
use std::path::{Path, PathBuf};

/// Lines of a file, not counting its tests.
const MAX_LINES: usize = 600;

/// Each source file under `src/`, with its text.
fn sources() -> Vec<(PathBuf, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let pattern = format!("{}/*/**/*.rs", glob::Pattern::escape(src.to_str().unwrap()));
    let read = |file: PathBuf| {
        (file.strip_prefix(&src).unwrap().into(), fs::read_to_string(&file).unwrap())
    };
    let sources: Vec<_> = glob::glob(&pattern).unwrap().flatten().map(read).collect();
    assert!(!sources.is_empty());
    sources
}

/// The row of the table that names `module`, from the top.
fn layer(module: &str) -> Option<usize> {
    let (_, section) = include_str!("../docs/architecture.md").split_once("## Layers").unwrap();
    let rows = section.lines().skip_while(|line| !line.starts_with('|'));
    rows.map_while(|row| row.split('|').nth(1))
        .position(|modules| modules.contains(&format!("`{module}`")))
}

/// The first words of `crate::a::…` and of `crate::{b, c}`.
fn modules_used(text: &str) -> impl Iterator<Item = &str> {
    let paths = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.trim_start().split(|c: char| !c.is_alphanumeric()).next())
}

#[test]
fn no_module_uses_one_from_a_row_above_it() {
    for (file, text) in sources() {
        let module = file.iter().next().unwrap().to_str().unwrap();
        let own = layer(module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for used in modules_used(&text) {
            assert!(layer(used).is_none_or(|row| row >= own), "{} uses {used}", file.display());
        }
    }
}

#[test]
fn no_file_has_outgrown_one_job() {
    for (file, text) in sources().into_iter().filter(|(file, _)| !file.ends_with("tests.rs")) {
        let lines = text.lines().take_while(|line| *line != "mod tests {").count();
        assert!(lines <= MAX_LINES, "{} has {lines} lines", file.display());
    }
}

/// The words of `line` in lower case. `ClaudeCode`, `CLAUDE_CODE` and `claude-code` have two.
fn words_of(line: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(line.chars()).zip(line.chars()) {
        if before.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    spaced.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect()
}

/// Comments and tests may name a CLI.
#[test]
fn only_the_adapters_name_a_cli() {
    let is_test = |file: &Path| file.ends_with("tests.rs") || file.ends_with("fuzz.rs");
    let mut files = sources();
    files.retain(|(file, _)| !file.starts_with("agent/cli") && !is_test(file));
    for folder in ["remote", "shell", "wiring"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets").join(folder);
        for script in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let text = fs::read_to_string(&script).unwrap();
            files.push((script, text));
        }
    }

    let names = superterm::agent::cli::names();
    for (file, text) in files {
        let lines = text.lines().take_while(|line| *line != "mod tests {").map(str::trim_start);
        for line in lines.filter(|line| !line.starts_with("//") && !line.starts_with("# ")) {
            let names_one = words_of(line).iter().any(|word| names.contains(&word.as_str()));
            assert!(!names_one, "{} names a CLI: {line}", file.display());
        }
    }
}
