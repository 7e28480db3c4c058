//! Writing the two files of secrets that `kmagent` shares. Keys that we do not know are kept.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_json::{Map, Value, json};

use super::Endpoint;
use crate::core::wall_clock;
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::input_file;
use crate::util::json::parse_lossy;
use crate::util::private_file::{self, if_found};
use crate::util::secret;

type Fields = Map<String, Value>;

impl Endpoint {
    /// What a tab shows to the bridge. Made on first use and never replaced, since tabs keep the secret.
    pub fn bridge_secret(&self) -> Result<String> {
        let saved =
            |file: &Fields| file.get("bridgeSecret")?.as_str().filter(|s| !s.is_empty()).map(str::to_owned);
        if let Some(secret) = &self.secret {
            return Ok(secret.clone());
        }
        if let Some(secret) = saved(&read(&self.secret_file)?) {
            return Ok(secret);
        }
        edit(&self.secret_file, |file| {
            if let Some(secret) = saved(file) {
                return Ok(secret);
            }
            let secret = secret::new()?;
            file.insert("bridgeSecret".into(), secret.as_str().into());
            file.insert("createdAt".into(), wall_clock().0.into());
            Ok(secret)
        })
    }

    /// Finds a damaged file before the user goes to the trouble of making a token.
    pub fn check_token_file(&self) -> Result<()> {
        self.profile_in(&mut read(&self.token_file)?).map(drop)
    }

    pub fn save_token(&self, token: &str) -> Result<()> {
        edit(&self.token_file, |file| {
            let profile = self.profile_in(file)?;
            profile.insert("token".into(), token.into());
            profile.insert("savedAt".into(), wall_clock().0.into());
            Ok(())
        })
    }

    fn profile_in<'a>(&self, file: &'a mut Fields) -> Result<&'a mut Fields> {
        let profiles = file.entry("profiles").or_insert_with(|| json!({})).as_object_mut();
        let profile =
            profiles.and_then(|all| all.entry(&self.profile).or_insert_with(|| json!({})).as_object_mut());
        profile.with_context(|| {
            let file = self.token_file.display();
            format!("{file} has a `profiles` of an unknown form; correct the file, or move it away")
        })
    }
}

fn read(path: &Path) -> Result<Fields> {
    let bytes = if_found(input_file::text(path, MAX_SMALL_FILE_BYTES))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let Some(bytes) = bytes.filter(|bytes| !bytes.trim_ascii().is_empty()) else { return Ok(Fields::new()) };
    // The parser's message is left out, since it can quote a secret.
    parse_lossy(&bytes)
        .map_err(|_| anyhow!("{} is not a JSON object; correct the file, or move it away", path.display()))
}

/// Holds a lock on the folder, so that two editors at once lose no key. A symbolic link stays a link.
fn edit<T>(path: &Path, change: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let cannot_write = || format!("cannot write {}", path.display());
    let folder = path.parent().with_context(cannot_write)?;
    let lock =
        private_file::create_dir(folder).and_then(|()| File::open(folder)).with_context(cannot_write)?;
    lock.lock().with_context(cannot_write)?;
    let mut fields = read(&path)?;
    let outcome = change(&mut fields)?;
    let text = format!("{:#}\n", Value::Object(fields));
    private_file::replace(&path, text.as_bytes()).with_context(cannot_write)?;
    Ok(outcome)
}
