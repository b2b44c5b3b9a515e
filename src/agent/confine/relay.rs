//! HTTP proxies on loopback that pass on to a SOCKS proxy, for the CLIs that do not speak SOCKS.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Mutex, PoisonError};

use uuid::Uuid;

use super::proxy::Proxy;
use super::upstream::{PROXIES, Upstream, first_set, is_socks};
use crate::pty::env::Env;

/// The user in a relay's URL.
const USER: &str = "superterm-relay";

/// Each relay's URL, by that of its SOCKS proxy. A relay lasts as long as the process, since a run
/// keeps the proxy that it started with.
static RELAYS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// `env` with a relay in the place of each SOCKS proxy. Programs differ in which variable they read,
/// so if the proxy that counts is such a one, its relay is also in those that were not set.
pub fn relay_socks(mut env: Env) -> Env {
    let usual = first_set(&env, &PROXIES).map(str::to_owned);
    for name in PROXIES {
        let named = first_set(&env, &[name]).or(usual.as_deref());
        match named.filter(|proxy| is_socks(proxy)).map(relay_to) {
            Some(Ok(relay)) => _ = env.insert(name.into(), relay.into()),
            Some(Err(error)) => tracing::warn!("cannot relay to the SOCKS proxy: {error}"),
            None => {}
        }
    }
    env
}

/// Whether a variable's value is a relay's URL.
pub fn is_relay(value: &OsStr) -> bool {
    value.to_string_lossy().starts_with(&format!("http://{USER}:"))
}

/// The URL of the relay to `socks`, which is started if there is none.
fn relay_to(socks: &str) -> io::Result<String> {
    let mut relays = RELAYS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(url) = relays.get(socks) {
        return Ok(url.clone());
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let login = format!("{USER}:{}", Uuid::new_v4().simple());
    let url = format!("http://{login}@{}", listener.local_addr()?);
    // Its clients follow `NO_PROXY` themselves.
    Proxy::for_login(&login, Upstream::new(Some(socks), "")).serve(listener, Vec::new())?;
    relays.insert(socks.into(), url.clone());
    Ok(url)
}
