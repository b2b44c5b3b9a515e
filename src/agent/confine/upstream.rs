//! The user's own proxy, HTTP or SOCKS, and connections through it.

use std::ffi::OsStr;
use std::io::{BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tower_service::Service;

use super::proxy::{HEAD_TIME, LOCAL, read_head};
use crate::pty::env::Env;

/// The variables that name a proxy. The first that is set counts.
pub const PROXIES: [&str; 6] =
    ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "http_proxy", "HTTP_PROXY"];
const EXCEPTIONS: [&str; 2] = ["no_proxy", "NO_PROXY"];
const SOCKS_SCHEMES: [&str; 4] = ["socks4", "socks4a", "socks5", "socks5h"];
const SOCKS_PORT: u16 = 1080;

/// The way out of this machine.
pub struct Upstream {
    /// As the user wrote it. One that cannot be used fails each connection, so none goes around it.
    proxy: Option<String>,
    /// The ends of the names that do not go through it.
    direct: Vec<String>,
}

impl Upstream {
    /// The one that the usual variables name.
    pub fn of(env: &Env) -> Self {
        Self::new(first_set(env, &PROXIES), first_set(env, &EXCEPTIONS).unwrap_or_default())
    }

    /// `exceptions` is a value of `NO_PROXY`.
    pub fn new(proxy: Option<&str>, exceptions: &str) -> Self {
        let direct = exceptions.split(',').map(|name| name.trim().trim_start_matches(['*', '.']));
        Self {
            proxy: proxy.filter(|_| exceptions != "*").map(Into::into),
            direct: direct.filter(|name| !name.is_empty()).chain(LOCAL).map(Into::into).collect(),
        }
    }

    /// A connection that leads to this host alone, whatever is sent on it.
    pub fn connect(&self, host: &str, port: u16) -> Result<BufReader<TcpStream>> {
        let target = format!("{host}:{port}");
        let is_direct = self.direct.iter().any(|end| host.ends_with(end));
        let Some(proxy) = self.proxy.as_ref().filter(|_| !is_direct) else {
            return Ok(BufReader::new(TcpStream::connect(target)?));
        };
        let proxy = parse(proxy)?;
        match proxy.scheme() {
            "http" => through_http(&proxy, &target),
            socks if SOCKS_SCHEMES.contains(&socks) => {
                through_socks(&proxy, &target).map(BufReader::new)
            }
            other => bail!(
                "your proxy begins with {other}, and not with one of http, {}",
                SOCKS_SCHEMES.join(", ")
            ),
        }
    }
}

/// The first value among these variables that is not empty.
pub fn first_set<'a>(env: &'a Env, names: &[&str]) -> Option<&'a str> {
    let values = names.iter().filter_map(|name| env.get(OsStr::new(name))?.to_str());
    values.map(str::trim).find(|value| !value.is_empty())
}

pub fn is_socks(proxy: &str) -> bool {
    parse(proxy).is_ok_and(|url| SOCKS_SCHEMES.contains(&url.scheme()))
}

/// A proxy with no scheme speaks HTTP.
fn parse(proxy: &str) -> Result<Url> {
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    format!("{scheme}{proxy}").parse().context("your proxy is not a URL")
}

/// The user and the password in a proxy's URL.
fn login(proxy: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (decode(proxy.username()), decode(proxy.password().unwrap_or_default()));
    (!user.is_empty() || !password.is_empty()).then_some((user, password))
}

fn through_http(proxy: &Url, target: &str) -> Result<BufReader<TcpStream>> {
    let mut server = BufReader::new(TcpStream::connect(&*proxy.socket_addrs(|| None)?)?);
    let mut head = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some((user, password)) = login(proxy) {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        head += &format!("Proxy-Authorization: Basic {login}\r\n");
    }
    server.get_mut().write_all((head + "\r\n").as_bytes())?;
    let answer = read_head(&mut server)?;
    ensure!(answer.split(' ').nth(1) == Some("200"), "your own proxy refuses");
    Ok(server)
}

fn through_socks(proxy: &Url, target: &str) -> Result<TcpStream> {
    let host = proxy.host_str().context("your proxy has no host")?;
    let address: Uri = format!("http://{host}:{}", proxy.port().unwrap_or(SOCKS_PORT)).parse()?;
    let target: Uri = target.parse()?;
    // `socks4a` and `socks5h` leave names to the proxy.
    let looks_up = matches!(proxy.scheme(), "socks4" | "socks5");
    let handshake = async {
        if proxy.scheme().starts_with("socks4") {
            let mut socks = SocksV4::new(address, HttpConnector::new()).local_dns(looks_up);
            return socks.call(target).await;
        }
        let mut socks = SocksV5::new(address, HttpConnector::new()).local_dns(looks_up);
        if let Some((user, password)) = login(proxy) {
            socks = socks.with_auth(user, password);
        }
        socks.call(target).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(async { tokio::time::timeout(HEAD_TIME, handshake).await });
    let server = answer.context("your own proxy does not answer")??.into_inner().into_std()?;
    server.set_nonblocking(false)?;
    Ok(server)
}
