//! The name that lets a second daemon run beside the first.

use super::error::{Key, Problem};
use super::values;
use crate::limits::MAX_INSTANCE_BYTES;

/// `agent-dispatch-` and one of these is a file of the daemon with no name.
const TAKEN: [&str; 5] = ["mail", "state.json", "notices.log", "notices.log.1", "channel.secret"];

/// The default is the daemon with no name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance(Option<String>);

impl Instance {
    pub fn new(name: Option<&str>) -> Result<Self, Problem> {
        let at = Key::default().child("instance");
        if let Some(name) = name {
            values::word(name, "_.-", &at)?;
            at.at_most(name.len(), MAX_INSTANCE_BYTES, "characters")?;
            // A Mac's disk does not tell cases apart.
            let is_taken = TAKEN.iter().any(|taken| taken.eq_ignore_ascii_case(name));
            at.require(
                !is_taken,
                format_args!("agent-dispatch-{name} is the first daemon's; choose another"),
            )?;
        }
        Ok(Self(name.map(String::from)))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// This daemon's own form of a name, such as a service's.
    pub fn qualify(&self, base: &str) -> String {
        self.name().map_or_else(|| base.to_owned(), |name| format!("{base}-{name}"))
    }

    /// The name of its folder. The daemon with no name has none.
    pub(super) fn folder(&self) -> Option<String> {
        self.name().map(|_| self.qualify("agent-dispatch"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::tests::{assert_refused, read, top};

    #[test]
    fn a_name_gives_the_store_a_folder_of_its_own() {
        for (keys, folder) in [
            (json!({"instance": false}), "/cfg"),
            (json!({"instance": "a.b"}), "/cfg/agent-dispatch-a.b"),
            (json!({"instance": "a", "statePath": "/cfg/a.json"}), "/cfg/agent-dispatch-a"),
            (json!({"instance": "a", "statePath": "/x/agent-dispatch-a/s.json"}), "/x/agent-dispatch-a"),
        ] {
            assert_eq!(read(top(keys)).unwrap().store_dir().parent().unwrap(), folder);
        }
    }

    #[test]
    fn a_name_that_is_no_folder_of_its_own_is_refused() {
        for (name, wanted) in [
            ("a/../b", "instance: may hold only"),
            ("", "instance: must not be empty"),
            ("Mail", "agent-dispatch-Mail is the first daemon's"),
            (&"n".repeat(65), "limit of 64"),
        ] {
            assert_refused(top(json!({"instance": name})), wanted);
        }
    }
}
