//! The keys and rules of `fleet`.

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::error::{Key, Problem};
use super::values::{self, MINUTE, Places, Within};
use super::{Fleet, Password};
use crate::limits::MAX_INSTANCE_BYTES;
use crate::util::{host, https};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Fleet", deny_unknown_fields)]
pub struct Keys {
    /// The client URLs of etcd's members.
    endpoints: Vec<String>,
    /// This machine's name, which no other may have. By default, the host's.
    name: Option<String>,
    /// How soon a silent machine counts as away.
    #[serde(default)]
    lease_ms: Within<1000, { 10 * MINUTE }, 15_000>,
    /// Starts every key. Machines with the same prefix are one fleet.
    #[serde(default = "default_prefix")]
    prefix: String,
    /// The PEM certificates that etcd's must be signed by. By default, the system's.
    ca_file: Option<String>,
    /// A PEM client certificate.
    cert_file: Option<String>,
    /// The PEM key of `certFile`.
    key_file: Option<String>,
    /// An etcd user.
    username: Option<String>,
    /// That user's password.
    // A value, because serde's error for another type would quote it.
    #[schemars(with = "Option<String>")]
    password: Option<Value>,
    /// In place of `password`: a file that holds it.
    password_file: Option<String>,
}

fn default_prefix() -> String {
    "/km-agent-dispatch/".into()
}

pub fn fleet(keys: Keys, places: &Places, warnings: &mut Vec<Problem>) -> Result<Fleet, Problem> {
    let at = |name| Key::default().child("fleet").child(name);
    let path = |text: &Option<String>, key| text.as_ref().map(|text| places.path(text, &at(key))).transpose();
    at("endpoints")
        .require(!keys.endpoints.is_empty(), r#"is empty; add one, such as "https://etcd.home:2379""#)?;
    let endpoints = values::each(&keys.endpoints, &at("endpoints"), endpoint)?;
    for (index, _) in
        endpoints.iter().enumerate().filter(|(_, url)| url.scheme() == "http" && !https::is_loopback(url))
    {
        let risk = "is plain HTTP, so anybody on the network can read or forge claims and see a password; use https://";
        warnings.push(at("endpoints").item(index).problem(risk));
    }

    // What follows the first dot can change with the network.
    let of_host = || Some(host::name()?.split('.').next()?.to_owned());
    let name =
        keys.name.or_else(of_host).ok_or_else(|| at("name").problem("is needed, since the host has none"))?;
    values::line(&name, &at("name"))?;
    at("name").at_most(name.len(), MAX_INSTANCE_BYTES, "bytes")?;
    values::line(&keys.prefix, &at("prefix"))?;

    let (ca_file, cert_file) = (path(&keys.ca_file, "caFile")?, path(&keys.cert_file, "certFile")?);
    let key_file = path(&keys.key_file, "keyFile")?;
    at("certFile").require(cert_file.is_none() || key_file.is_some(), "needs `keyFile` beside it")?;
    at("keyFile").require(key_file.is_none() || cert_file.is_some(), "needs `certFile` beside it")?;
    let password = match (keys.password, path(&keys.password_file, "passwordFile")?) {
        (Some(_), Some(_)) => return Err(at("password").problem("cannot go with `passwordFile`; remove one")),
        (Some(Value::String(text)), None) => Some(Password::Given(text)),
        (Some(_), None) => return Err(at("password").problem("must be a string in quotes")),
        (None, file) => file.map(Password::InFile),
    };
    let login = match (keys.username, password) {
        (Some(user), Some(password)) => Some((user, password)),
        (Some(_), None) => return Err(at("username").problem("needs `passwordFile` or `password` beside it")),
        (None, Some(_)) => {
            return Err(Key::default().child("fleet").problem("has a password, so it needs a `username`"));
        }
        (None, None) => None,
    };
    let prefix = format!("{}/", keys.prefix.trim_end_matches('/'));
    let identity = cert_file.zip(key_file);
    Ok(Fleet { endpoints, name, lease_ms: keys.lease_ms.millis(), prefix, ca_file, identity, login })
}

/// Errors do not repeat the URL, which may hold a password.
fn endpoint(text: &str, at: &Key) -> Result<Url, Problem> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| at.problem("must be a URL such as https://etcd.home:2379"))?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    at.require(!has_login, "must hold no login; use `username` and `passwordFile`")?;
    at.require(
        url.path() == "/" && url.query().is_none(),
        "must end after the port; `prefix` says where the keys go",
    )?;
    Ok(url)
}
