//! A local page that shows and steers the daemon. The page is a client of the API, like the CLI.

mod api;
mod browser;
mod guard;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};

use self::api::Api;
use self::guard::Guard;
use crate::config::Paths;
use crate::daemon;
use crate::km::bridge::Client;
use crate::util::{runtime, secret};

/// The assets hold no data, so they need no secret.
const ASSETS: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

macro_rules! scripts {
    ($($name:literal),*) => {
        &[$((concat!("/", $name), "text/javascript; charset=utf-8", include_str!(concat!("assets/", $name)))),*]
    };
}

const SCRIPTS: &[(&str, &str, &str)] = scripts![
    "address.js",
    "banners.js",
    "buttons.js",
    "dom.js",
    "format.js",
    "health.js",
    "history.js",
    "main.js",
    "orders.js",
    "overview.js",
    "questions.js",
    "rows.js",
    "server.js",
    "titles.js",
    "transcript.js",
    "usage.js",
    "worktrees.js"
];

#[derive(Clone, Copy)]
pub struct Options {
    /// 0 takes any free port.
    pub port: u16,
    pub open_browser: bool,
}

/// Prints the page's address, and serves it until `end` comes.
pub fn serve(
    config_file: PathBuf,
    paths: Paths,
    notes: Client,
    options: Options,
    end: impl Future<Output = Result<()>>,
) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
        .with_context(|| format!("cannot listen on port {}; choose another with --port", options.port))?;
    listener.set_nonblocking(true)?;
    let (address, secret) = (listener.local_addr()?, secret::new()?);
    // A browser never sends the fragment, so the secret reaches no log and no Referer.
    let url = format!("http://{address}/#{secret}");
    let kill_switch_file = paths.kill_switch_file();
    let api = Api::new(daemon::api::Client::OfFile { config_file, paths }, kill_switch_file, notes);
    let router = router(api, Arc::new(Guard::new(address.port(), secret)));

    let runtime = runtime::new()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let announce_and_serve = async {
            writeln!(io::stdout(), "The dashboard is at {url}\nKeep that address private. Ctrl-C ends it.")?;
            if options.open_browser {
                tokio::spawn(browser::open(url));
            }
            Ok(axum::serve(listener, router).await?)
        };
        // `end` goes first, so that its signal handlers are in place once the address is out.
        tokio::select! {
            biased;
            ended = end => ended,
            failed = announce_and_serve => failed,
        }
    })
}

fn router(api: Api, guard: Arc<Guard>) -> Router {
    let api = api.routes().route_layer(middleware::from_fn_with_state(guard.clone(), guard::require_secret));
    let add_asset = |router: Router, (path, kind, text): (&str, &'static str, &'static str)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    };
    ASSETS
        .into_iter()
        .chain(SCRIPTS.iter().copied())
        .fold(api, add_asset)
        .layer(middleware::from_fn_with_state(guard, guard::require_own_page))
}
