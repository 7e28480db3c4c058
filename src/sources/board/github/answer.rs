//! An answer that may be partial. Beside an error, a null is never taken for "there is none".

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;

#[derive(Debug, Deserialize)]
pub struct Answer {
    #[serde(default)]
    pub data: Value,
    #[serde(default)]
    pub errors: Vec<Fault>,
}

#[derive(Debug, Deserialize)]
pub struct Fault {
    #[serde(default)]
    pub message: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    path: Option<Vec<Value>>,
}

impl Fault {
    /// Where it is, as a JSON pointer into the data. Empty if it is about the whole request.
    pub fn place(&self) -> String {
        let step = |step: &Value| step.as_str().map_or_else(|| format!("/{step}"), |name| format!("/{name}"));
        self.path.iter().flatten().map(step).collect()
    }
}

impl Answer {
    /// What is at a JSON pointer, provided that no error lies within it or on the way to it.
    pub fn whole<T: DeserializeOwned>(&self, place: &str) -> Result<T, Error> {
        let touches = |fault: &&Fault| is_within(&fault.place(), place) || is_within(place, &fault.place());
        match self.errors.iter().find(touches) {
            Some(fault) => Err(Error::Unreadable(fault.message.clone())),
            None => self.as_given(place),
        }
    }

    /// For fields that cannot be null, whose presence is proof enough.
    pub fn as_given<T: DeserializeOwned>(&self, place: &str) -> Result<T, Error> {
        T::deserialize(self.data.pointer(place).unwrap_or(&Value::Null)).map_err(|cause| {
            Error::Unreadable(match self.errors.first() {
                Some(fault) => fault.message.clone(),
                None => format!("GitHub's answer is incomplete: {cause}"),
            })
        })
    }

    /// Whether GitHub says that there is no such thing, and not that it failed to look.
    pub fn lacks(&self, place: &str) -> bool {
        self.data.pointer(place).is_some_and(Value::is_null)
            && self
                .errors
                .iter()
                .all(|fault| fault.kind.as_deref() == Some("NOT_FOUND") && fault.place() == place)
    }
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(data: Value, kind: &str, path: Value) -> Answer {
        let errors = json!([{"message": "no", "type": kind, "path": path}]);
        serde_json::from_value(json!({"data": data, "errors": errors})).unwrap()
    }

    #[test]
    fn an_error_spoils_only_what_it_touches() {
        let answer = answer(
            json!({"nodes": vec![json!({"parent": null}); 11]}),
            "INTERNAL",
            json!(["nodes", 1, "parent"]),
        );
        let is_whole = |place| answer.whole::<Value>(place).is_ok();
        assert_eq!(
            ["/nodes/0", "/nodes/1", "/nodes/1/parent/id", "/nodes/10"].map(is_whole),
            [true, false, false, true]
        );
    }

    #[test]
    fn a_failed_look_is_not_a_missing_issue() {
        let lacks = |kind| answer(json!({"issue": null}), kind, json!(["issue"])).lacks("/issue");
        assert_eq!(["NOT_FOUND", "FORBIDDEN", "INTERNAL"].map(lacks), [true, false, false]);
    }
}
