//! `session upgrade`, which speaks to a server of any version.

use anyhow::{Result, bail};

use super::print;
use crate::daemon;
use crate::dial::Connection;
use crate::protocol::upgrade::{Order, Progress};

pub fn run(mut connection: Connection, interrupt: bool) -> Result<()> {
    connection.order(&Order { binary: daemon::installed_path()?, interrupt })?;
    let mut advice = " (Ctrl-C cancels the upgrade; --interrupt does not wait)";
    loop {
        match connection.receive()? {
            Progress::Waiting(work) => {
                print::remark(format_args!("waiting for {work}{}", std::mem::take(&mut advice)))
            }
            Progress::Done(text) => return print::text(&format!("{text}\n")),
            Progress::Refused(why) => bail!(why),
        }
    }
}
