//! What crosses between this machine and a host at the user's word: ports, and images.

use anyhow::{Context, Result, ensure};

use super::ssh::{asker_of, destination};
use super::{Caller, DONE, Reply, after_future};
use crate::clients::Image;
use crate::command::{ForwardPort, Target};
use crate::panes::{forward, stop_forward};
use crate::protocol::{ForwardInfo, Outcome};
use crate::server::Server;
use crate::ssh::Forward;
use crate::ui::remote;

pub fn forward_port(server: &mut Server, caller: &Caller, wanted: ForwardPort) -> Result<Reply> {
    let Some((host, port)) = wanted.host.zip(wanted.port) else {
        return forward_for_pane(server, caller);
    };
    let host = destination(&host)?;
    if wanted.stop {
        return stop_forward(&mut server.panes, &host, port).and(DONE);
    }
    // A login that fails is to do so now, and not when a browser asks.
    let client = server.session.ssh();
    let asker = asker_of(server, caller, &host);
    let reached = async move { client.exec(&host, "say ready", &asker).await.map(|_| host) };
    after_future(server, caller, reached, move |server, caller, host| {
        let host = host?;
        let local = forward(&mut server.panes, &host, port)?;
        caller.tell(server, format!("{host}:{port} is at 127.0.0.1:{local}"));
        if caller.is_keys() { DONE } else { Ok(Reply::line(local)) }
    })
}

/// Forwards what the pane listens on. At the keyboard, with nothing new, it offers to stop one.
fn forward_for_pane(server: &mut Server, caller: &Caller) -> Result<Reply> {
    let workbench = server.workbench();
    let pane = workbench.panes.get(&caller.pane);
    let host = pane.and_then(|pane| pane.host()).cloned();
    let ports = pane.map(|pane| workbench.ports_of(pane)).unwrap_or_default();
    let has_new = ports.iter().any(|port| port.local.is_none());
    if caller.is_keys() && !has_new && !workbench.forwards.is_empty() {
        let list = remote::forwards(&workbench.forwards);
        return caller.open(server, list).and(DONE);
    }
    let host = host.with_context(|| format!("pane {} is not on a host", caller.pane))?;
    ensure!(!ports.is_empty(), "nothing in pane {} listens on a port", caller.pane);
    let mut locals = Vec::new();
    for port in ports {
        locals.push((port.port, forward(&mut server.panes, &host, port.port)?));
    }
    let places =
        locals.iter().map(|(port, local)| format!("{host}:{port} is at 127.0.0.1:{local}"));
    caller.tell(server, places.collect::<Vec<_>>().join(", "));
    Ok(Outcome::Text(locals.iter().map(|(_, local)| format!("{local}\n")).collect()).into())
}

pub fn list_forwards(server: &mut Server, caller: &Caller) -> Result<Reply> {
    let forwards = &server.workbench().forwards;
    if caller.is_keys() {
        let list = remote::forwards(forwards);
        return caller.open(server, list).and(DONE);
    }
    let describe =
        |it: &Forward| ForwardInfo { host: it.host.to_string(), port: it.port, local: it.local };
    Ok(Outcome::Forwards(forwards.iter().map(describe).collect()).into())
}

/// Puts the clipboard's image on the pane's host, and pastes its path.
pub fn paste_image(server: &mut Server, caller: &Caller, target: &Target) -> Result<Reply> {
    let id = caller.target(server, target)?;
    let pane = server.workbench().pane(id)?;
    let at = pane.place.host().cloned().with_context(|| {
        format!("pane {id} is on this machine, where an agent takes an image with Ctrl+V")
    })?;
    ensure!(pane.is_live(), "pane {id} is {}", pane.state());
    let env = caller.terminal(server)?.env.clone();
    caller.tell(server, format!("Sending the image to {}…", at.host));
    let client = server.session.ssh();
    let asker = asker_of(server, caller, &at.host);
    let uploaded = async move {
        let image = Image::from_clipboard(&env).await?;
        anyhow::Ok(at.upload(&client, &image.bytes, image.extension, &asker).await?)
    };
    after_future(server, caller, uploaded, move |server, caller, path| {
        let path = path?;
        server.panes.type_into(id, |modes| modes.encode_paste(path.as_bytes()))?;
        caller.tell(server, "Pasted the image");
        DONE
    })
}
