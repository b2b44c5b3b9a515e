//! Carries out the `super` commands that change something, for the command line and for sessions
//! alike. It blocks.

use anyhow::{Result, bail};

use super::model::Thread;
use super::source::local;
use super::switch::Switch;
use super::wire::{Act, Call};
use crate::command::SuperCommand;
use crate::config::{self, SuperSettings};

/// Gives what there is to print.
pub fn run(switch: &Switch, command: SuperCommand) -> Result<Option<String>> {
    let act = match command {
        SuperCommand::On { revision } => return switch.on(revision.as_deref()).map(|_| None),
        SuperCommand::Off { interrupt, revision } => {
            return switch.off(interrupt, revision.as_deref()).map(|_| None);
        }
        SuperCommand::Send(send) => {
            let id: u64 = switch.call(Call::Send(local::message(&send)?))?;
            return Ok(Some(if send.wait {
                switch.call(Call::Await(id))?
            } else {
                id.to_string()
            }));
        }
        SuperCommand::Set { key, value } => {
            let key = key.to_lowercase();
            let setting = (key.as_str(), SuperSettings::value(&key, &value)?);
            return config::edit::set_in(&switch.paths.config, Some("super"), [setting])
                .map(|()| None);
        }
        SuperCommand::Stop { ticket } => Act::Stop(ticket),
        SuperCommand::Retry { ticket } => Act::Retry(ticket),
        SuperCommand::Close { ticket } => Act::Close(ticket),
        SuperCommand::Unsubscribe { ticket, thread } => Act::Unsubscribe(ticket, Thread(thread)),
        SuperCommand::Start { message } => Act::Start(message),
        SuperCommand::Dismiss { message } => Act::Dismiss(message),
        SuperCommand::Pause => Act::Pause(true),
        SuperCommand::Resume => Act::Pause(false),
        _ => bail!("that command is for the command line"),
    };
    switch.call::<()>(Call::Act(act)).map(|()| None)
}
