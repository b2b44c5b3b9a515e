//! A SOCKS proxy on loopback, which leads to one local server. In version 5 it asks for a login.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::Workbench;

pub const LOGIN: [&str; 2] = ["dummy-user", "dummy-pass"];

/// One of the ways to name the proxy.
#[derive(Debug, Clone, Copy)]
pub struct Way {
    pub scheme: &'static str,
    /// The server's. Only `socks5h` leaves a name to the proxy.
    pub host: &'static str,
    pub is_setting: bool,
}

pub const WAYS: [Way; 4] = [
    Way { scheme: "socks5", host: "127.0.0.1", is_setting: true },
    Way { scheme: "socks5", host: "127.0.0.1", is_setting: false },
    Way { scheme: "socks5h", host: "localhost", is_setting: true },
    Way { scheme: "socks5h", host: "localhost", is_setting: false },
];

pub struct Socks {
    way: Way,
    address: SocketAddr,
    /// Of each connection, the host that was asked for and the first line that was sent.
    carried: Arc<Mutex<Vec<(String, String)>>>,
}

impl Socks {
    /// `server` is a URL that ends in its port.
    pub fn start(way: Way, server: &str) -> Self {
        let port: u16 = server.rsplit(':').next().unwrap().parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
        let socks = Self { way, address: listener.local_addr().unwrap(), carried: Arc::default() };
        let carried = Arc::downgrade(&socks.carried);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(carried) = carried.upgrade() else { break };
                // An error means that one side has gone.
                thread::spawn(move || relay(client, port, &carried).ok());
            }
        });
        socks
    }

    pub fn url(&self) -> String {
        format!("{}://{}@{}", self.way.scheme, LOGIN.join(":"), self.address)
    }

    /// With `ALL_PROXY`, if that is its way.
    pub fn workbench(&self) -> Workbench {
        let mut workbench = Workbench::new();
        if !self.way.is_setting {
            workbench.set("ALL_PROXY", self.url());
        }
        workbench
    }

    /// The line for `[super]`.
    pub fn setting(&self) -> String {
        format!("proxy = '{}'", if self.way.is_setting { self.url() } else { String::new() })
    }

    /// Whether any connection began with a line that holds `request`.
    pub fn has_carried(&self, request: &str) -> bool {
        self.carried.lock().unwrap().iter().any(|(_, line)| line.contains(request))
    }

    #[track_caller]
    pub fn expect_carried(&self, requests: &[&str]) {
        let carried = self.carried.lock().unwrap().clone();
        for request in requests {
            let is_it = |it: &(String, String)| it.0 == self.way.host && it.1.contains(request);
            assert!(carried.iter().any(is_it), "{:?}: no {request} in {carried:?}", self.way);
        }
    }
}

fn take(stream: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

/// Bytes that follow their count.
fn counted(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let count = take(stream, 1)?[0];
    take(stream, count.into())
}

fn require(holds: bool) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// Bytes up to a zero.
fn terminated(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let [byte @ 1..=u8::MAX] = take(stream, 1)?[..] {
        bytes.push(byte);
    }
    Ok(bytes)
}

fn address(stream: &mut TcpStream) -> io::Result<Ipv4Addr> {
    Ok(Ipv4Addr::from_octets(take(stream, 4)?.try_into().unwrap()))
}

/// The host that a client of version 4 or 4a asks for.
fn greet_4(client: &mut TcpStream, port: u16) -> io::Result<String> {
    require(take(client, 1)? == [1] && take(client, 2)? == port.to_be_bytes())?;
    let (address, _user) = (address(client)?, terminated(client)?);
    let host = match address.octets() {
        [0, 0, 0, _] => String::from_utf8_lossy(&terminated(client)?).into(),
        _ => address.to_string(),
    };
    client.write_all(&[0, 90, 0, 0, 0, 0, 0, 0]).map(|()| host)
}

/// The same of version 5, as in RFC 1928 and RFC 1929.
fn greet_5(client: &mut TcpStream, port: u16) -> io::Result<String> {
    require(counted(client)?.contains(&2))?;
    client.write_all(&[5, 2])?;
    take(client, 1)?;
    require([counted(client)?, counted(client)?] == LOGIN.map(str::as_bytes))?;
    client.write_all(&[1, 0])?;
    let host = match take(client, 4)?[..] {
        [5, 1, 0, 1] => address(client)?.to_string(),
        [5, 1, 0, 3] => String::from_utf8_lossy(&counted(client)?).into(),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    require(take(client, 2)? == port.to_be_bytes())?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).map(|()| host)
}

fn relay(
    mut client: TcpStream,
    port: u16,
    carried: &Mutex<Vec<(String, String)>>,
) -> io::Result<()> {
    let host = match take(&mut client, 1)?[..] {
        [4] => greet_4(&mut client, port)?,
        [5] => greet_5(&mut client, port)?,
        _ => return require(false),
    };
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;

    let mut start = [0; 200];
    let length = client.peek(&mut start)?;
    let start = String::from_utf8_lossy(&start[..length]);
    carried.lock().unwrap().push((host, start.lines().next().unwrap_or_default().into()));
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Write).ok();
    });
    io::copy(&mut server, &mut client).ok();
    client.shutdown(Shutdown::Both)
}
