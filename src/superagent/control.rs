//! Carries out the `super` commands that change something, for the command line and for sessions
//! alike. It blocks.

use anyhow::{Context, Result, bail, ensure};
use toml_edit::Value;

use super::model::Thread;
use super::secrets::Secrets;
use super::source::{Finding, local, setup};
use super::switch::Switch;
use super::wire::{Act, Call};
use crate::command::{SecretText, SourceKind, SuperCommand};
use crate::config::{self, Config, SuperSettings};

/// Gives what there is to print.
pub fn run(switch: &Switch, command: SuperCommand) -> Result<Option<String>> {
    let act = match command {
        SuperCommand::On { revision } => return switch.on(revision.as_deref()).map(|_| None),
        SuperCommand::Off { interrupt, revision } => {
            return switch.off(interrupt, revision.as_deref()).map(|_| None);
        }
        SuperCommand::Send(send) => {
            let id: u64 = switch.call(Call::Send(local::message(&send)?.into()))?;
            return Ok(Some(if send.wait {
                switch.call(Call::Await(id))?
            } else {
                id.to_string()
            }));
        }
        SuperCommand::Set { key, value } => {
            let key = key.to_lowercase();
            return write(switch, &key, SuperSettings::value(&key, &value)?).map(|()| None);
        }
        SuperCommand::Add { key, item } => return list(switch, &key, &item, true).map(|()| None),
        SuperCommand::Remove { key, item } => {
            return list(switch, &key, &item, false).map(|()| None);
        }
        SuperCommand::Secret { source, value: Some(SecretText(value)) } => {
            Secrets::set(&switch.paths, source, &value)?;
            if !switch.is_running() {
                return Ok(None);
            }
            Act::ReadSecrets
        }
        SuperCommand::Stop { ticket } => Act::Stop(ticket),
        SuperCommand::Retry { ticket } => Act::Retry(ticket),
        SuperCommand::Close { ticket } => Act::Close(ticket),
        SuperCommand::Unsubscribe { ticket, thread } => Act::Unsubscribe(ticket, Thread(thread)),
        SuperCommand::Start { message } => Act::Start(message),
        SuperCommand::Dismiss { message } => Act::Dismiss(message),
        SuperCommand::Resend { reply } => Act::Resend(reply),
        SuperCommand::Discard { reply } => Act::Discard(reply),
        SuperCommand::Pause => Act::Pause(true),
        SuperCommand::Resume => Act::Pause(false),
        _ => bail!("that command is for the command line"),
    };
    switch.call::<()>(Call::Act(act)).map(|()| None)
}

fn write(switch: &Switch, key: &str, value: Value) -> Result<()> {
    let path = format!("super.{key}");
    let (table, name) = path.rsplit_once('.').unwrap_or_default();
    config::edit::set_in(&switch.paths.config, Some(table), [(name, value)])
}

/// Makes a list setting have an item, or not have it.
fn list(switch: &Switch, key: &str, item: &str, wanted: bool) -> Result<()> {
    let (_turn, key) = (switch.lock("list.lock")?, &key.to_lowercase());
    let (settings, item) = (Config::load(&switch.paths.config)?.superagent, item.trim());
    let items = settings.items(key);
    let mut items = items.with_context(|| format!("the Super-agent has no list `{key}`"))?;
    let had = items.extract_if(.., |it| it.trim().eq_ignore_ascii_case(item)).count() > 0;
    ensure!(wanted || had, "{key} does not have {item:?}");
    items.extend(wanted.then(|| item.into()));
    write(switch, key, SuperSettings::checked(key, items.into_iter().collect())?)
}

/// A running Super-agent also takes up the secret that is tested, which may have been edited.
pub fn test(switch: &Switch, source: SourceKind) -> Vec<Finding> {
    switch.call::<()>(Call::Act(Act::ReadSecrets)).ok();
    setup::test(&switch.paths, source)
}
