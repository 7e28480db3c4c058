//! `bridge`: the server between programs and the app's tab. Configured by variables alone.

use std::io::ErrorKind;
use std::net::SocketAddr;

use anyhow::{Context, bail};

use super::logging;
use crate::config::Paths;
use crate::km::bridge::{ALLOW_NETWORK, ALLOWED_ORIGINS, Endpoint};
use crate::km::bridge_server::{Bridge, Options};
use crate::util::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// Leave the terminal and the process group of whoever started it
    #[arg(long, hide = true)]
    own_session: bool,
}

pub fn run(setup: &super::Setup, args: Args) -> anyhow::Result<()> {
    if args.own_session {
        rustix::process::setsid().context("cannot start a session")?;
    }
    logging::start(setup.log_format);
    runtime::new()?.block_on(serve())
}

async fn serve() -> anyhow::Result<()> {
    let endpoint = Endpoint::to_serve(&Paths::from_env()?)?;
    let variable = |name| std::env::var(name).unwrap_or_default();
    let origins = variable(ALLOWED_ORIGINS);
    let bridge = Bridge::new(Options {
        secret: endpoint.bridge_secret()?,
        allowed_origins: origins
            .split(',')
            .map(str::trim)
            .filter(|o| !o.is_empty())
            .map(Into::into)
            .collect(),
        allow_network: variable(ALLOW_NETWORK).trim() == "true",
    });
    let address = resolve(&endpoint).await?;
    let listener = match bridge.bind(address).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(
            "{address} is taken, perhaps by a bridge that is already running; use that one, stop it, or set \
             AGENT_RUNTIME_PORT to another port"
        ),
        bound => bound.with_context(|| format!("cannot listen on {address}"))?,
    };
    tracing::info!("the bridge listens at http://{} (pid {})", listener.local_addr()?, std::process::id());
    Ok(bridge.serve(listener).await?)
}

/// Prefers IPv4, where other programs look by default.
async fn resolve(endpoint: &Endpoint) -> anyhow::Result<SocketAddr> {
    let address = endpoint.host_and_port();
    let found = tokio::net::lookup_host(&address).await.ok();
    found
        .and_then(|all| all.min_by_key(SocketAddr::is_ipv6))
        .with_context(|| format!("{address} names no address; correct AGENT_RUNTIME_HOST"))
}
