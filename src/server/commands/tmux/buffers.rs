//! Paste buffers. Without a name, a command means the newest: a program's, or the user's own copy.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::Line;
use crate::command::tmux::{Invocation, format};
use crate::command::{Access, BufferCommand, PaneCommand};
use crate::server::Server;
use crate::workbench::Buffer;

const SAMPLE_LENGTH: usize = 200;
const ROW: &str = "#{buffer_name}: #{buffer_size} bytes: \"#{buffer_sample}\"";

fn latest_copy(server: &Server) -> Option<u64> {
    server.clients.clipboard.copies().next().map(|(number, _)| *number)
}

fn visible<'a>(
    server: &'a Server,
    line: &Line,
) -> Result<impl Iterator<Item = &'a Buffer> + use<'a>> {
    line.ensure_allowed_here(Access::Bounded)?;
    Ok(server.workbench().buffers.seen_by(line.agent()))
}

/// None for the user's own copy.
fn find<'a>(server: &'a Server, line: &Line, it: &Invocation) -> Result<Option<&'a Buffer>> {
    let mut buffers = visible(server, line)?;
    if let Some(name) = it.value('b') {
        return buffers
            .find(|it| it.name == name)
            .map(Some)
            .with_context(|| format!("no buffer {name}"));
    }
    let copy = latest_copy(server);
    let newest = buffers.find(|it| it.is_automatic).filter(|it| it.after_copy >= copy);
    ensure!(newest.is_some() || copy.is_some(), "no buffers");
    Ok(newest)
}

pub fn keep(server: &mut Server, line: &Line, name: Option<&str>, text: String) -> Result<()> {
    line.ensure_allowed_here(Access::Bounded)?;
    let after_copy = latest_copy(server);
    let buffers = &mut server.panes.workbench_mut().buffers;
    let is_automatic = name.is_none();
    let name = name.map_or_else(|| buffers.next_name(), Into::into);
    let filled = SystemTime::now();
    buffers.add(Buffer { name, text, is_automatic, agent: line.agent(), after_copy, filled })
}

pub fn set(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let mut text = it.words.first().context("no data specified")?.clone();
    if text.is_empty() {
        return Ok(());
    }
    if it.has('a')
        && it.has('b')
        && let Ok(Some(earlier)) = find(server, line, it)
    {
        text.insert_str(0, &earlier.text);
    }
    if it.has('w') || (line.is_bare && !it.has('b')) {
        line.run(line.caller.pane, BufferCommand::Set { text: text.clone() });
    }
    let name = it.value('b').map(str::to_owned);
    line.then(move |server, line| keep(server, line, name.as_deref(), text));
    Ok(())
}

pub fn paste(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = line.target_or_popup(server, it)?;
    let Some(buffer) = find(server, line, it)? else {
        line.run(target, PaneCommand::Paste(target.into()));
        return Ok(());
    };
    let text = if it.has('r') { buffer.text.clone() } else { buffer.text.replace('\n', "\r") };
    // What a key pastes must not run by its line breaks.
    let paste = it.has('p') || line.caller.is_keys();
    line.run(target, PaneCommand::Write { pane: target.to_string(), text, paste });
    if it.has('d') {
        let name = buffer.name.clone();
        line.then(move |server, _| {
            server.panes.workbench_mut().buffers.remove(&name);
            Ok(())
        });
    }
    Ok(())
}

pub fn show(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let Some(buffer) = find(server, line, it)? else {
        let is_elsewhere = line.caller.script.as_ref().is_some_and(|it| it.is_in_another_session);
        ensure!(line.caller.inside.is_none() && !is_elsewhere, Access::NOT_FROM_PANES);
        line.printed += &server.clients.clipboard.text().unwrap_or_default();
        return Ok(());
    };
    line.printed += &buffer.text;
    Ok(())
}

pub fn delete(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let name = find(server, line, it)?
        .context("`buffer clear` forgets what you have copied")?
        .name
        .clone();
    server.panes.workbench_mut().buffers.remove(&name);
    Ok(())
}

pub fn list(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    for buffer in visible(server, line)? {
        let filled = buffer.filled.duration_since(UNIX_EPOCH).unwrap_or_default();
        let variables = |name: &str| match name {
            "buffer_name" => Some(buffer.name.clone()),
            "buffer_size" => Some(buffer.text.len().to_string()),
            "buffer_sample" => {
                let start: String = buffer.text.chars().take(SAMPLE_LENGTH).collect();
                Some(start.replace('\n', "\\n").replace('\t', "\\t").replace(char::is_control, "?"))
            }
            "buffer_created" => Some(filled.as_secs().to_string()),
            // By these two the command line finds the newest buffer of all sessions.
            "buffer_nanoseconds" => Some(filled.as_nanos().to_string()),
            "buffer_automatic" => Some(u8::from(buffer.is_automatic).to_string()),
            _ => None,
        };
        line.printed += &format::row(it, ROW, &variables)?;
    }
    Ok(())
}
