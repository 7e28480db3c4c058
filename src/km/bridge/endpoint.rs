//! Where the bridge is and who we are to it: the variables and files shared with `kmagent`.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use reqwest::Url;
use reqwest::header::HeaderValue;
use serde_json::{Value, json};

use super::BridgeError;
use crate::config::Paths;
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::input_file;
use crate::util::json::parse_lossy;
use crate::util::text::clean_line;

const URL: &str = "AGENT_RUNTIME_URL";
pub(super) const HOST: &str = "AGENT_RUNTIME_HOST";
pub(super) const PORT: &str = "AGENT_RUNTIME_PORT";
pub(super) const CONFIG_DIR: &str = "AGENT_RUNTIME_CONFIG_DIR";
const PROFILE: &str = "AGENT_RUNTIME_PROFILE";
const TOKEN: &str = "AGENT_RUNTIME_TOKEN";
const TOKEN_FILE: &str = "AGENT_RUNTIME_TOKEN_FILE";
const CONTRIBUTOR_DIR: &str = "AGENT_RUNTIME_CONTRIBUTOR_DIR";
const CONTRIBUTOR_ID: &str = "AGENT_RUNTIME_CONTRIBUTOR_ID";
pub(super) const WORKSPACE: &str = "AGENT_RUNTIME_WORKSPACE";
pub(super) const SECRET: &str = "AGENT_RUNTIME_BRIDGE_SECRET";
pub(super) const SECRET_FILE: &str = "AGENT_RUNTIME_CONFIG_FILE";
const LOG_FILE: &str = "AGENT_RUNTIME_LOG_FILE";
const APP_URL: &str = "AGENT_RUNTIME_APP_URL";
pub const ALLOWED_ORIGINS: &str = "AGENT_RUNTIME_ALLOWED_ORIGINS";
pub const ALLOW_NETWORK: &str = "AGENT_RUNTIME_ALLOW_NETWORK";

const USUAL_APP_URL: &str = "https://stvad.github.io/knowledge-medium/";

/// Not `Debug`: an endpoint can hold a token.
#[derive(Clone)]
pub struct Endpoint {
    /// Without a trailing slash.
    url: String,
    /// A bridge that is named by its URL is somebody else's to run.
    is_named_by_url: bool,
    app_url: String,
    pub(super) config_dir: PathBuf,
    pub(super) profile: String,
    token: Option<String>,
    pub(super) token_file: PathBuf,
    pub(super) secret: Option<String>,
    pub(super) secret_file: PathBuf,
    pub(super) log_file: PathBuf,
    contributor_id: Option<String>,
    contributor_dir: PathBuf,
    pub(super) workspace: Option<String>,
}

impl Endpoint {
    /// The bridge at `url`, with the usual files of `config_dir`. No variable is read.
    pub fn new(url: &str, config_dir: &Path, profile: &str) -> Result<Self, BridgeError> {
        if profile.is_empty() || !profile.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
            return Err(BridgeError::BadSetting(format!(
                "{:?} is not a profile name; use letters, digits, `_`, `.` and `-`",
                clean_line(profile, 80)
            )));
        }
        let config_dir = absolute(config_dir);
        Ok(Self {
            url: checked_url(url)?,
            profile: profile.to_owned(),
            is_named_by_url: true,
            app_url: USUAL_APP_URL.into(),
            secret: None,
            secret_file: config_dir.join("agent-bridge.json"),
            log_file: config_dir.join("agent-bridge.log"),
            token: None,
            token_file: config_dir.join("agent-token.json"),
            contributor_id: None,
            contributor_dir: config_dir.join("agent-contributors"),
            workspace: None,
            config_dir,
        })
    }

    /// The bridge and the files that the `AGENT_RUNTIME_*` variables name.
    pub fn from_env(paths: &Paths, profile: &str) -> Result<Self, BridgeError> {
        Self::from_variables(&paths.config_dir, profile, |name| std::env::var(name).ok())
    }

    /// Where a bridge on this machine listens, whichever bridge `AGENT_RUNTIME_URL` sends programs to.
    pub fn to_serve(paths: &Paths) -> Result<Self, BridgeError> {
        Self::from_variables(&paths.config_dir, "default", |name| {
            std::env::var(name).ok().filter(|_| name != URL)
        })
    }

    pub(super) fn from_variables(
        config_dir: &Path,
        profile: &str,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, BridgeError> {
        let variable = |name| lookup(name).map(|value| value.trim().to_owned()).filter(|v| !v.is_empty());
        let url = variable(URL).unwrap_or_else(|| {
            let port = variable(PORT).unwrap_or_else(|| "8787".into());
            match variable(HOST).as_deref().unwrap_or("127.0.0.1") {
                ipv6 if ipv6.contains(':') && !ipv6.starts_with('[') => format!("http://[{ipv6}]:{port}"),
                host => format!("http://{host}:{port}"),
            }
        });
        let usual = Self::new(&url, config_dir, profile)?;
        Ok(Self {
            is_named_by_url: variable(URL).is_some(),
            app_url: variable(APP_URL).unwrap_or(usual.app_url),
            secret: variable(SECRET),
            secret_file: variable(SECRET_FILE).map_or(usual.secret_file, absolute),
            log_file: variable(LOG_FILE).map_or(usual.log_file, absolute),
            token: variable(TOKEN),
            token_file: variable(TOKEN_FILE).map_or(usual.token_file, absolute),
            contributor_id: variable(CONTRIBUTOR_ID),
            contributor_dir: variable(CONTRIBUTOR_DIR).map_or(usual.contributor_dir, absolute),
            workspace: variable(WORKSPACE),
            ..usual
        })
    }

    /// What a child with a filtered environment needs to find the same bridge, files and profile.
    /// Secrets are left out, even a token that came from `AGENT_RUNTIME_TOKEN`.
    pub fn child_env(&self) -> Vec<(String, String)> {
        let path = |path: &Path| Some(path.to_string_lossy().into_owned());
        [
            (URL, Some(self.url.clone())),
            (CONFIG_DIR, path(&self.config_dir)),
            (PROFILE, Some(self.profile.clone())),
            (TOKEN_FILE, path(&self.token_file)),
            (CONTRIBUTOR_DIR, path(&self.contributor_dir)),
            (CONTRIBUTOR_ID, self.contributor_id.clone()),
            (WORKSPACE, self.workspace.clone()),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn app_page(&self) -> &str {
        self.app_url.split_once('#').map_or(self.app_url.as_str(), |(page, _)| page)
    }

    pub fn host_and_port(&self) -> String {
        let (host, port) = self.parts().unwrap_or_default();
        format!("{host}:{port}")
    }

    /// `HOST:PORT`, if a missing bridge there is ours to start.
    pub(super) fn own_address(&self) -> Option<String> {
        let (host, port) = self.parts()?;
        let is_loopback = host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        // A bridge on port 0 would never be found, and so be started again and again.
        (!self.is_named_by_url && is_loopback && port != 0).then(|| self.host_and_port())
    }

    fn parts(&self) -> Option<(String, u16)> {
        let url = Url::parse(&self.url).ok()?;
        Some((url.host_str()?.to_owned(), url.port_or_known_default()?))
    }

    /// Opens the app, tells it of this bridge, and shows its tokens.
    pub fn pairing_link(&self, secret: &str) -> String {
        let app = self.app_page();
        let [url, secret] = [self.url.as_str(), secret].map(encode_uri_component);
        format!("{app}#?agent-runtime-url={url}&agent-runtime-secret={secret}&agent-runtime-open-tokens=1")
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    /// Whether the token file is overruled.
    pub fn has_token_variable(&self) -> bool {
        self.token.is_some()
    }

    /// Whether there is a token for the profile. The bridge is not asked.
    pub fn is_paired(&self) -> bool {
        self.authorization().is_ok()
    }

    pub(super) fn authorization(&self) -> Result<HeaderValue, BridgeError> {
        let not_paired = |cause| BridgeError::NotPaired { profile: self.profile.clone(), cause };
        let token = self.token.clone().map_or_else(|| self.saved_token(), Ok).map_err(not_paired)?;
        let mut header = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| not_paired("its token has control characters in it".into()))?;
        header.set_sensitive(true);
        Ok(header)
    }

    fn saved_token(&self) -> Result<String, String> {
        let file = self.token_file.display();
        let saved = read_json(&self.token_file).map_err(|error| format!("{file}: {error}"))?;
        let unnamed = if self.profile == "default" { saved["token"].as_str() } else { None };
        let token = saved["profiles"][&self.profile]["token"].as_str().or(unnamed).unwrap_or_default().trim();
        if token.is_empty() { Err(format!("{file} has no token for it")) } else { Ok(token.to_owned()) }
    }

    /// Whether the contributor depends on the workspace, which can cost a request to learn.
    pub(super) fn has_saved_contributors(&self) -> bool {
        self.contributor_id.is_none() && self.contributor_dir.is_dir()
    }

    /// Whom the user chose to credit. A damaged file means nobody, so that no reply is held up.
    pub(super) fn contributor(&self, workspace: Option<&str>) -> Option<String> {
        if let Some(id) = &self.contributor_id {
            return (id != "none").then(|| id.clone());
        }
        let name = encode_uri_component(&json!([self.profile, workspace?]).to_string());
        let saved = read_json(&self.contributor_dir.join(format!("{name}.json"))).ok()?;
        saved["contributorId"].as_str().map(str::to_owned)
    }
}

fn checked_url(text: &str) -> Result<String, BridgeError> {
    let is_plain = |url: &Url| {
        let has_extras = url.query().is_some() || url.fragment().is_some() || url.authority().contains('@');
        url.scheme() == "http" && !has_extras
    };
    // The text is not repeated in the error, since an address can hold a password.
    let url = Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        BridgeError::BadSetting(format!(
            "the bridge's address is not of the form http://HOST:PORT; correct {URL}, {HOST} or {PORT}"
        ))
    })?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// Children run in other folders, where a relative path would name another file.
fn absolute(path: impl AsRef<Path>) -> PathBuf {
    std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().to_owned())
}

fn read_json(path: &Path) -> io::Result<Value> {
    Ok(parse_lossy(&input_file::text(path, MAX_SMALL_FILE_BYTES)?)?)
}

/// JavaScript's `encodeURIComponent`.
pub(super) fn encode_uri_component(text: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-_.!~*'()".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(encode).collect()
}
