//! Where every HTTP client starts. `reqwest::Client::builder` alone has no cryptography, and panics in `build`.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use reqwest::{ClientBuilder, Url, redirect};

use super::input_file;

const CA_FILE: &str = "SSL_CERT_FILE";
const MAX_CA_FILE_BYTES: usize = 16 << 20;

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

/// Call it before building a client from [`outbound`], which reads whatever the variable names, to its end.
pub async fn check_ca_file(url: &Url) -> io::Result<()> {
    let needs_roots = !is_loopback(url) || url.scheme() != "http";
    // macOS takes its roots from the keychain.
    let is_read = needs_roots && !cfg!(target_os = "macos");
    let Some(file) = std::env::var_os(CA_FILE).filter(|_| is_read) else { return Ok(()) };
    tokio::task::spawn_blocking(move || judge_ca_file(Path::new(&file))).await?
}

fn judge_ca_file(file: &Path) -> io::Result<()> {
    let judged = match file.metadata() {
        // `SSL_CERT_DIR` may have the roots.
        Err(_) => Ok(()),
        Ok(found) if found.file_type().is_fifo() => {
            Err(io::Error::other("it is a pipe, which can be read only once; name a plain file instead"))
        }
        Ok(_) => input_file::text(file, MAX_CA_FILE_BYTES).map(drop),
    };
    judged.map_err(|cause| {
        io::Error::new(ErrorKind::InvalidInput, format!("cannot use {CA_FILE}, {}: {cause}", file.display()))
    })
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
    fn a_ca_file_that_has_no_end_is_refused_by_its_variable() {
        let refusal = judge_ca_file(Path::new("/dev/zero")).unwrap_err().to_string();
        assert!(
            refusal.starts_with("cannot use SSL_CERT_FILE, /dev/zero: this is not valid text"),
            "{refusal}"
        );
        assert!(judge_ca_file(Path::new("/dev/null")).is_ok());
    }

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
