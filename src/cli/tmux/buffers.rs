//! Paste buffers. tmux has one set of them and each session here has its own, so a buffer is kept in
//! the caller's session, and carried to any other that it is pasted in.

use std::io::Write;
use std::path::Path;
use std::{fs, process};

use anyhow::{Context, Result};

use super::{Call, invocation};
use crate::cli::standard_input;
use crate::command::tmux::Invocation;
use crate::protocol::MAX_TEXT;
use crate::store::{SessionPaths, read_text_within};

/// Another command, for the buffer that this one names.
fn for_same_buffer(name: &'static str, it: &Invocation) -> Invocation {
    invocation(name, it.value('b').map(|buffer| ('b', buffer)).as_slice())
}

impl Call {
    fn keeper(&self) -> Result<SessionPaths> {
        self.home.clone().map_or_else(|| self.current(), Ok)
    }

    pub fn set_buffer(&mut self, it: Invocation) -> Result<()> {
        let session = if it.has('a') { self.holder_of(&it)? } else { self.keeper()? };
        self.send(&session, &Invocation { name: "set-buffer", ..it }, false).map(drop)
    }

    pub fn load_buffer(&mut self, it: Invocation) -> Result<()> {
        let text = match it.words[0].as_str() {
            "-" => standard_input()?,
            file => read_text_within(Path::new(file), MAX_TEXT as u64)
                .with_context(|| file.to_owned())?,
        };
        self.set_buffer(Invocation { words: vec![text], ..it })
    }

    pub fn capture_to_buffer(&mut self, mut it: Invocation) -> Result<()> {
        let keeping = for_same_buffer("set-buffer", &it);
        it.flags.push(('p', String::new()));
        let text = self.route(it)?;
        self.set_buffer(Invocation { words: vec![text], ..keeping })
    }

    /// Gives what is to be printed.
    pub fn save_buffer(&mut self, it: &Invocation) -> Result<String> {
        let holder = self.holder_of(it)?;
        let text = self.send(&holder, &for_same_buffer("show-buffer", it), false)?;
        let file = &it.words[0];
        if file == "-" {
            return Ok(text);
        }
        let mut options = fs::File::options();
        options.create(true).write(true).append(it.has('a')).truncate(!it.has('a'));
        options
            .open(file)
            .and_then(|mut it| it.write_all(text.as_bytes()))
            .with_context(|| file.clone())?;
        Ok(String::new())
    }

    pub fn paste_buffer(&mut self, session: &SessionPaths, it: &Invocation) -> Result<String> {
        let holder = self.holder_of(it)?;
        if holder.name == session.name {
            return self.send(session, it, false);
        }
        let text = self.send(&holder, &for_same_buffer("show-buffer", it), false)?;
        let mut carried = it.clone();
        carried.flags.extend([('b', format!("carried-{}", process::id())), ('d', String::new())]);
        let keeping = Invocation { words: vec![text], ..for_same_buffer("set-buffer", &carried) };
        self.send(session, &keeping, false)?;
        if let Err(error) = self.send(session, &carried, false) {
            self.send(session, &for_same_buffer("delete-buffer", &carried), false).ok();
            return Err(error);
        }
        if it.has('d') {
            // As within a session, the user's own copy stays.
            self.send(&holder, &for_same_buffer("delete-buffer", it), false).ok();
        }
        Ok(String::new())
    }

    /// The session that has the buffer which a command means: the caller's, or else the one where
    /// such a buffer was filled last.
    pub fn holder_of(&mut self, it: &Invocation) -> Result<SessionPaths> {
        let keeper = self.keeper()?;
        let is_settled = self.home.is_some() || self.is_bare;
        if is_settled && (!it.has('b') || self.filled_at(&keeper, it).is_some()) {
            return Ok(keeper);
        }
        let running = self.running()?.into_iter();
        let holders = running.filter_map(|session| Some((self.filled_at(&session, it)?, session)));
        Ok(holders.max_by_key(|(time, _)| *time).map_or(keeper, |(_, session)| session))
    }

    /// None if the session has no such buffer, or none that the caller may see.
    fn filled_at(&mut self, session: &SessionPaths, it: &Invocation) -> Option<u128> {
        let filter = if it.has('b') { "1" } else { "#{buffer_automatic}" };
        let flags = [('f', filter), ('F', "#{buffer_nanoseconds} #{buffer_name}")];
        let listed = self.send(session, &invocation("list-buffers", &flags), false).ok()?;
        let mut rows = listed.lines().filter_map(|row| row.split_once(' '));
        let (time, _) =
            rows.find(|(_, name)| it.value('b').is_none_or(|wanted| wanted == *name))?;
        time.parse().ok()
    }
}
