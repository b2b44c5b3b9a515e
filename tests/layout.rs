//! Holds `src/` to the layers in `docs/architecture.md`, and its files and types to a size.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Lines of a file, not counting its tests.
const MAX_LINES: usize = 600;
/// Of a type that owns a part of a session's state.
const MAX_FIELDS: usize = 15;
/// That give such a type its methods.
const MAX_FILES: usize = 8;
/// The modules that own a session's state.
const OWNERS: [&str; 9] =
    ["server", "clients", "panes", "session", "task", "group", "handoff", "skill", "inbox"];

/// Each source file under `src/`, with its text.
fn sources() -> Vec<(PathBuf, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let pattern = format!("{}/**/*.rs", glob::Pattern::escape(src.to_str().unwrap()));
    let read = |file: PathBuf| {
        (file.strip_prefix(&src).unwrap().into(), fs::read_to_string(&file).unwrap())
    };
    let mut sources: Vec<(PathBuf, _)> =
        glob::glob(&pattern).unwrap().flatten().map(read).collect();
    sources.retain(|(file, _)| !["lib", "main"].contains(&module_of(file)));
    assert!(!sources.is_empty());
    sources
}

/// The top-level module that `file` belongs to.
fn module_of(file: &Path) -> &str {
    file.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")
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
        let module = module_of(&file);
        let own = layer(module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for used in modules_used(&text) {
            assert!(layer(used).is_none_or(|row| row >= own), "{} uses {used}", file.display());
        }
    }
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let sources = sources();
    let mut uses = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (file, text) in &sources {
        let module = module_of(file);
        uses.entry(module).or_default().extend(modules_used(text).filter(|used| *used != module));
    }
    // What is left, once every module that uses none of the rest has been taken away, is a circle.
    while let Some(lowest) =
        uses.keys().copied().find(|module| uses[module].iter().all(|used| !uses.contains_key(used)))
    {
        uses.remove(lowest);
    }
    assert!(uses.is_empty(), "there is a circle among {:?}", uses.keys());
}

/// The type that `line` begins to give methods of its own.
fn type_implemented(line: &str) -> Option<&str> {
    let head = line.strip_prefix("impl")?.strip_suffix(" {")?;
    let path = head.rsplit_once("> ").map_or(head, |(_generics, rest)| rest).trim();
    let name = path.split('<').next()?.rsplit("::").next()?;
    (!head.contains(" for ")).then_some(name)
}

#[test]
fn no_owner_of_state_is_spread_over_many_files() {
    let sources = sources();
    let mut files = BTreeMap::<(&str, &str), BTreeSet<&Path>>::new();
    for (file, text) in sources.iter().filter(|(file, _)| OWNERS.contains(&module_of(file))) {
        for name in text.lines().filter_map(type_implemented) {
            files.entry((module_of(file), name)).or_default().insert(file);
        }
    }
    assert!(files.contains_key(&("server", "Server")));
    for ((_, name), files) in files {
        assert!(files.len() <= MAX_FILES, "{name} is implemented in {files:?}");
    }
}

/// Each struct in `text` that has named fields, with how many.
fn structs(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.split("struct ").skip(1).filter_map(|rest| {
        let (name, body) = rest.split_once(" {\n").filter(|(name, _)| !name.contains('\n'))?;
        let lines = body.lines().take_while(|line| line.trim() != "}").map(str::trim);
        Some((
            name,
            lines.filter(|line| !line.starts_with(['/', '#']) && line.contains(": ")).count(),
        ))
    })
}

#[test]
fn the_server_and_the_owners_that_it_holds_have_few_fields() {
    let sources = sources();
    let server = include_str!("../src/server/mod.rs").split_once("struct Server {").unwrap().1;
    let mut types: BTreeSet<_> =
        server.split('}').next().unwrap().split([' ', '<', '>', ',']).collect();
    types.insert("Server");
    let owners = sources.iter().filter(|(file, _)| OWNERS.contains(&module_of(file)));
    let held: Vec<_> = owners
        .flat_map(|(_, text)| structs(text))
        .filter(|(name, _)| types.contains(name))
        .collect();
    assert!(held.iter().any(|(name, _)| *name == "Server") && held.len() > 10, "{held:?}");
    for (name, fields) in held {
        assert!(fields <= MAX_FIELDS, "{name} has {fields} fields");
    }
}

/// `clippy.toml` lists the calls that may block, and an `OffLoop` is to be had only on a thread.
#[test]
fn a_blocking_call_is_let_through_only_off_the_loop() {
    let mut exceptions = 0;
    for (file, text) in sources() {
        assert!(!text.contains("allow(clippy::disallowed_methods"), "{}", file.display());
        for rest in text.split("expect(clippy::disallowed_methods").skip(1) {
            let signature = rest.split('{').next().unwrap();
            let has_reason = rest.starts_with(", reason");
            assert!(
                has_reason || signature.contains("&OffLoop"),
                "{}: {signature}",
                file.display()
            );
            exceptions += 1;
        }
    }
    assert!(exceptions > 0);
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
    let is_test =
        |file: &Path| ["tests.rs", "testing.rs", "fuzz.rs"].iter().any(|it| file.ends_with(it));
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
