//! `bind-key` and `unbind-key`, as our tables of keys.

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml_edit::{InlineTable, Value};

use super::Translation;
use super::action::{self, Action, Circumstances};
use super::options::Options;
use super::reader::Line;
use crate::command::{self, tmux::Invocation};
use crate::config::Config;
use crate::term::Key;

const PREFIX: &str = "keys.prefix";
const DIRECT: &str = "keys.direct";
const COPY: &str = "keys.copy";

/// The programs that a test for vim stands for.
const EDITORS: [&str; 5] = ["vi", "view", "gview", "*vim*", "fzf"];

pub fn read_key(name: &str) -> Result<Key> {
    let is_mouse = ["Mouse", "Wheel", "Click"].iter().any(|word| name.contains(word));
    ensure!(!is_mouse, "the mouse cannot be bound; it scrolls, selects and copies by itself");
    let name = match name.strip_prefix('^') {
        Some(rest) if !rest.is_empty() => format!("C-{rest}"),
        _ => name.to_owned(),
    };
    // A terminal sends the same for both.
    let name = if name == "C-@" { "C-Space" } else { &name };
    name.parse().map_err(|error: String| anyhow!(error))
}

/// `own` is the user's config as it is.
pub fn translate(
    lines: &[Line],
    options: &Options,
    own: &Config,
    translation: &mut Translation,
) -> Result<()> {
    let imported = |name| translation.get("", name).and_then(Value::as_str);
    let prefix = |name| imported(name).and_then(|key| key.parse::<Key>().ok());
    let translator = Translator {
        defaults: Config::defaults()?,
        prefixes: [
            prefix("prefix").or(Some(own.prefix.key)),
            prefix("second_prefix").or(own.second_prefix.as_ref().map(|name| name.key)),
        ],
        copy_keys: imported("copy_keys").map(Into::into),
        options,
    };
    for line in lines.iter().chain(&options.plugins_bindings) {
        if let Err(error) = translator.command(line, translation) {
            translation.leave_out(line, format!("{error:#}"));
        }
    }
    Ok(())
}

struct Translator<'a> {
    defaults: Config,
    prefixes: [Option<Key>; 2],
    /// The file's `mode-keys`, if it sets that.
    copy_keys: Option<String>,
    options: &'a Options,
}

impl Translator<'_> {
    fn command(&self, line: &Line, translation: &mut Translation) -> Result<()> {
        let invocation = Invocation::read(&line.words)?;
        match invocation.name {
            "bind-key" => self.bind(&invocation, line, translation),
            "unbind-key" => self.unbind(&invocation, line, translation),
            "run-shell" if invocation.words.iter().any(|word| word.ends_with("/tpm")) => {
                bail!("tmux's plugins do not run here")
            }
            "run-shell" => bail!("nothing is run from tmux.conf"),
            "set-hook" => {
                bail!("there are no hooks; [notify] runs a command when a pane needs you")
            }
            "set-environment" => bail!("panes have the variables of your shell; set it there"),
            _ => bail!("it is neither a setting nor a key; `layout save` keeps tabs and panes"),
        }
    }

    fn table(&self, invocation: &Invocation) -> Result<&'static str> {
        let usual = if invocation.has('n') { "root" } else { "prefix" };
        match (invocation.value('T').unwrap_or(usual), self.copy_keys.as_deref()) {
            ("prefix", _) => Ok(PREFIX),
            ("root", _) => Ok(DIRECT),
            ("copy-mode-vi", Some("emacs")) | ("copy-mode", Some("vi")) => {
                bail!("with your mode-keys, tmux does not use that table either")
            }
            ("copy-mode-vi" | "copy-mode", _) => Ok(COPY),
            _ => bail!("there are no key tables but those of the prefix, the root and copy mode"),
        }
    }

    fn unbind(
        &self,
        unbind: &Invocation,
        line: &Line,
        translation: &mut Translation,
    ) -> Result<()> {
        let table = self.table(unbind)?;
        if unbind.has('a') {
            translation.entries.retain(|entry| entry.table != table);
            bail!("superterm's own keys stay, unless you unbind each");
        }
        let key = unbind.words.first().context("it names no key")?;
        let key = read_key(&line.variables.fill(key))?;
        translation.forget(table, &key.to_string());
        if table == COPY
            || (table == PREFIX && self.defaults.keys.prefix.get(&key.into()).is_some())
        {
            translation.put(table, &key.to_string(), "", line);
        }
        Ok(())
    }

    fn bind(&self, bind: &Invocation, line: &Line, translation: &mut Translation) -> Result<()> {
        let table = self.table(bind)?;
        let key = read_key(&line.variables.fill(&bind.words[0]))?;
        ensure!(bind.words.len() > 1, "it binds no command");
        // If this line is left out, the key does what it does in superterm.
        translation.forget(table, &key.to_string());
        let circumstances = Circumstances {
            key,
            is_in_copy_mode: table == COPY,
            prefixes: self.prefixes,
            variables: &line.variables,
            options: self.options,
        };
        let Action { mut run, passes_to_vim } =
            action::translate(&bind.words[1..], &circumstances)?;
        let sends_itself = run == [action::sending(key)];
        if table == PREFIX && sends_itself && self.prefixes.contains(&Some(key)) {
            return Ok(());
        }
        // One mistake in a line that has been joined would cost the whole import.
        run.iter().try_for_each(|line| command::parse(line).map(drop))?;
        let run = match run.len() {
            1 => run.pop().context("it binds no command")?.into(),
            _ => Value::from_iter(run),
        };
        let mut binding = InlineTable::new();
        binding.insert("run", run.clone());
        if let Some(note) = bind.value('N') {
            binding.insert("help", note.into());
        }
        if bind.has('r') && table == PREFIX {
            binding.insert("repeat", true.into());
        }
        if passes_to_vim {
            binding.insert("pass_to", Value::from_iter(EDITORS));
        }
        let value = if binding.len() == 1 { run } else { binding.into() };
        translation.put(table, &key.to_string(), value, line);
        Ok(())
    }
}
