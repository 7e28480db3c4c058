//! The properties that the app declares, and how each is written in a value row.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    Boolean,
    Json,
    /// A block's id, or a list of them.
    Reference,
}

pub const DECLARED: [(&str, Kind); 20] = [
    ("alias", Kind::Json),
    ("types", Kind::Json),
    ("status", Kind::Text),
    ("annotation:target", Kind::Reference),
    ("attribution:creators", Kind::Reference),
    ("agent:status", Kind::Text),
    ("agent:executor", Kind::Text),
    ("agent:session", Kind::Text),
    ("agent:watcher", Kind::Text),
    ("agent:watcher-kind", Kind::Text),
    ("agent:error", Kind::Text),
    ("agent:activity", Kind::Text),
    ("agent:attempts", Kind::Number),
    ("agent:updated-at", Kind::Number),
    ("agent:asked-at", Kind::Number),
    ("agent:activity-at", Kind::Number),
    ("agent:retry-at", Kind::Number),
    ("agent:reply", Kind::Boolean),
    ("agent:cancel", Kind::Json),
    ("agent:resume-options", Kind::Json),
];

impl Kind {
    /// The text of the value row. `None` if the value has another type, which the app refuses.
    pub fn to_text(self, value: &Value) -> Option<String> {
        match (self, value) {
            (Self::Text, Value::String(text)) => Some(text.clone()),
            (Self::Number, Value::Number(_)) | (Self::Boolean, Value::Bool(_)) | (Self::Json, _) => {
                Some(value.to_string())
            }
            (Self::Reference, Value::String(_) | Value::Array(_)) => {
                Some(ids(value).map(|id| format!("(({id}))")).collect::<Vec<String>>().join(" "))
            }
            _ => None,
        }
    }

    /// The value that an edited value row stands for. `None` removes the property.
    pub fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::Text => Some(text.into()),
            Self::Reference => Some(text.strip_prefix("((")?.strip_suffix("))")?.into()),
            _ => serde_json::from_str(text).ok().filter(|value| self.to_text(value).is_some()),
        }
    }
}

/// The ids in the value of a reference property.
pub fn ids(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}
