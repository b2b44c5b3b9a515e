//! What the sources share of HTTP.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Response};

use crate::protocol::VERSION;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(30);
const MAX_BODY: usize = 32 << 20;
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

/// With an empty `proxy`, the environment's is used.
pub fn builder(proxy: &str) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .user_agent(format!("superterm/{VERSION}"))
        .connect_timeout(CONNECT_TIME)
        .read_timeout(SILENCE);
    let proxy = proxy.trim();
    if !proxy.is_empty() {
        let scheme = proxy.split_once("://").map_or("http", |it| it.0).to_lowercase();
        ensure!(
            PROXY_SCHEMES.contains(&scheme.as_str()),
            "the proxy setting begins with {scheme}, and not with one of {}",
            PROXY_SCHEMES.join(", ")
        );
        let proxy = Proxy::all(proxy).context("the proxy setting is not a URL")?;
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_env()));
    }
    // Elsewhere OpenSSL reads that file itself.
    if cfg!(target_os = "macos") {
        builder = builder.tls_certs_merge(named_authorities().unwrap_or_default());
    }
    Ok(builder)
}

fn named_authorities() -> Option<Vec<Certificate>> {
    Certificate::from_pem_bundle(&std::fs::read(std::env::var_os("SSL_CERT_FILE")?).ok()?).ok()
}

pub async fn body(mut response: Response) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(bytes.len() + chunk.len() <= MAX_BODY, "the answer is over {} MiB", MAX_BODY >> 20);
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
