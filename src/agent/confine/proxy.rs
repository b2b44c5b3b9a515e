//! The HTTP proxy through which commands with no network reach the hosts that they may, and through
//! which a CLI reaches a SOCKS proxy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::keys;
use super::upstream::Upstream;
use crate::pty::env::Env;

const MAX_HEAD: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 256;
pub const HEAD_TIME: Duration = Duration::from_secs(30);
const WEB_PORTS: [u16; 2] = [80, 443];
pub const LOCAL: [&str; 2] = ["localhost", "127.0.0.1"];
const LOGIN_NEEDED: &str = "HTTP/1.1 407 Proxy Authentication Required\r\n\
    Proxy-Authenticate: Basic realm=\"superterm\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

pub struct Proxy {
    /// Patterns for names, each with its port, or with none for the web's two.
    hosts: Vec<(String, Option<u16>)>,
    /// What a client must send in `Proxy-Authorization`. It then reaches any host.
    login: Option<String>,
    upstream: Upstream,
}

impl Proxy {
    /// A proxy that leads anybody to these hosts.
    pub fn new(hosts: &[String], env: &Env) -> Self {
        let split = |host: &String| {
            let parts = host.rsplit_once(':');
            let with_port = parts.and_then(|(name, port)| Some((name.into(), port.parse().ok()?)));
            with_port.map_or((host.clone(), None), |(name, port)| (name, Some(port)))
        };
        Self { hosts: hosts.iter().map(split).collect(), login: None, upstream: Upstream::of(env) }
    }

    /// A proxy that leads to any host, but only a client that has this `USER:PASSWORD`.
    pub fn for_login(login: &str, upstream: Upstream) -> Self {
        Self { hosts: Vec::new(), login: Some(BASE64_STANDARD.encode(login)), upstream }
    }

    /// The listed ports of this machine.
    pub fn local_ports(&self) -> Vec<u16> {
        let local = self.hosts.iter().filter(|(name, _)| LOCAL.contains(&name.as_str()));
        let mut ports: Vec<u16> = local.filter_map(|(_, port)| *port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    pub(super) fn allows(&self, host: &str, port: u16) -> bool {
        self.hosts.iter().any(|(pattern, listed)| {
            listed.map_or(WEB_PORTS.contains(&port), |listed| listed == port)
                && keys::matches(std::slice::from_ref(pattern), host)
        })
    }

    /// Answers on `listener`, and joins each of `forwards` to the same port of this machine, on
    /// threads that last as long as the process.
    pub fn serve(self, listener: TcpListener, forwards: Vec<TcpListener>) -> io::Result<()> {
        accept(listener, move |client| self.answer(client));
        for listener in forwards {
            let port = listener.local_addr()?.port();
            accept(listener, move |client| {
                Ok(join(
                    BufReader::new(client),
                    BufReader::new(TcpStream::connect((LOCAL[0], port))?),
                )?)
            });
        }
        Ok(())
    }

    fn answer(&self, client: TcpStream) -> Result<()> {
        let mut client = BufReader::new(client);
        let head = read_head(&mut client)?;
        let (request, headers) = head.split_once('\n').context("no request")?;
        let (method, rest) = request.split_once(' ').context("no method")?;
        let (target, version) = rest.split_once(' ').context("no target")?;
        let is_tunnel = method == "CONNECT";
        let url: Url =
            if is_tunnel { format!("https://{target}").parse() } else { target.parse() }?;
        let host = url.host_str().context("no host")?;
        let port = url.port_or_known_default().context("no port")?;

        if self.login.as_ref().is_some_and(|login| !has_login(headers, login)) {
            return Ok(client.get_mut().write_all(LOGIN_NEEDED.as_bytes())?);
        }
        let mut refuse = |status: u16, reason: String| {
            let head = format!("HTTP/1.1 {status} {reason}\r\nConnection: close\r\n\r\n");
            Ok(writeln!(client.get_mut(), "{head}{reason}")?)
        };
        if self.login.is_none() && !self.allows(host, port) {
            let name =
                if WEB_PORTS.contains(&port) { host.into() } else { format!("{host}:{port}") };
            return refuse(403, format!("{name} is not in superterm's allowed_hosts"));
        }
        let mut server = match self.upstream.connect(host, port) {
            Ok(server) => server,
            Err(error) => return refuse(502, format!("superterm cannot reach {host}: {error}")),
        };
        if is_tunnel {
            client.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        } else {
            let is_passed = |line: &&str| {
                let line = line.to_ascii_lowercase();
                !line.starts_with("proxy-") && !line.starts_with("connection:")
            };
            let headers: String = headers.split_inclusive('\n').filter(is_passed).collect();
            let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
            let start = format!("{method} {}{query} {version}\n", url.path());
            server.get_mut().write_all((start + "Connection: close\r\n" + &headers).as_bytes())?;
        }
        Ok(join(client, server)?)
    }
}

/// Whether `headers` hold this Basic login. Digests are compared, so the time taken tells nothing.
fn has_login(headers: &str, login: &str) -> bool {
    headers.lines().filter_map(|line| line.split_once(':')).any(|(name, value)| {
        let given = value.split_whitespace().nth(1).unwrap_or_default();
        name.eq_ignore_ascii_case("proxy-authorization")
            && Sha256::digest(given) == Sha256::digest(login)
    })
}

fn accept(listener: TcpListener, handle: impl Fn(TcpStream) -> Result<()> + Send + Sync + 'static) {
    let handle = Arc::new(handle);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if Arc::strong_count(&handle) <= MAX_CONNECTIONS {
                let handle = handle.clone();
                thread::spawn(move || handle(client));
            }
        }
    });
}

/// Up to and with the empty line.
pub fn read_head(stream: &mut BufReader<TcpStream>) -> Result<String> {
    stream.get_ref().set_read_timeout(Some(HEAD_TIME))?;
    let mut head = String::new();
    let mut limited = stream.take(MAX_HEAD);
    while !head.ends_with("\r\n\r\n") {
        ensure!(limited.read_line(&mut head)? > 0, "the head does not end");
    }
    stream.get_ref().set_read_timeout(None)?;
    Ok(head)
}

/// Copies both ways until both have ended.
fn join(client: BufReader<TcpStream>, server: BufReader<TcpStream>) -> io::Result<()> {
    let pass = |mut from: BufReader<TcpStream>, mut to: TcpStream| {
        // A streamed answer comes in small pieces, which must not wait for each other.
        to.set_nodelay(true).ok();
        let copied = io::copy(&mut from, &mut to);
        to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
    };
    let to_client = client.get_ref().try_clone()?;
    let to_server = server.get_ref().try_clone()?;
    thread::scope(|scope| {
        scope.spawn(|| pass(client, to_server));
        pass(server, to_client)
    })
}
