//! Where every HTTP client starts. `reqwest::Client::builder` alone has no cryptography, and panics in `build`.

use std::net::IpAddr;

use reqwest::{ClientBuilder, Url, redirect};

/// For plain HTTP on this machine. Cheap to build, as no root certificates are read.
pub fn local() -> ClientBuilder {
    base().no_proxy().tls_certs_only([])
}

/// For requests to this URL's host, with the system's roots and the proxy variables.
/// Building the client may read files, so do that late, and off the runtime's thread.
pub fn outbound(url: &Url) -> ClientBuilder {
    let builder = match (is_loopback(url), url.scheme()) {
        (true, "http") => local(),
        (true, _) => base().no_proxy(),
        (false, _) => base(),
    };
    builder.user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
}

/// Follows no redirect, which could hand a secret to another host.
fn base() -> ClientBuilder {
    #[allow(deprecated, reason = "ring has no post-quantum algorithms, but it builds without cmake")]
    // An error only says that an earlier call has installed the provider.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().redirect(redirect::Policy::none())
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.rsplit('.').next() == Some("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_known_in_each_spelling() {
        let is_local = |host: &str| is_loopback(&Url::parse(&format!("https://{host}:1/")).unwrap());
        for host in ["127.0.0.1", "127.1", "[::1]", "[::ffff:127.0.0.1]", "LOCALHOST.", "a.localhost"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["localhost.example.com", "127.0.0.1.example.com", "192.0.2.1"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
