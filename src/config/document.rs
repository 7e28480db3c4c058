//! The file as editors save it: any Unicode encoding, comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Map, Value};

use super::error::{Key, Problem, SMALLEST_CONFIG, Step};
use crate::limits::MAX_CONFIG_DEPTH;
use crate::util::json::has_more_values;
use crate::util::text::clean_line;

const SMART_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];
const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A complaint about one line.
pub struct Flaw {
    pub line: usize,
    pub message: String,
}

impl Flaw {
    fn at(text: &[u8], offset: usize, message: impl ToString) -> Self {
        let line = 1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count();
        Self { line, message: message.to_string() }
    }
}

/// The text of JSON in UTF-8, or in UTF-16 with its byte order mark.
pub fn decode(bytes: &[u8], max_values: usize) -> Result<String, Flaw> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // No text has NULs, though they are valid UTF-8.
    match text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        Some(at) => {
            Err(Flaw::at(text.as_bytes(), at, "this is not valid text; save the file as plain UTF-8"))
        }
        None if has_more_values(text.as_bytes(), max_values) => {
            Err(Flaw::at(b"", 0, format!("it is over the limit of {max_values} JSON values; check the path")))
        }
        None => Ok(text.into_owned()),
    }
}

/// For another file that people may have saved from an editor.
pub fn as_text(bytes: &[u8], max_values: usize) -> Result<String, String> {
    decode(bytes, max_values).map_err(|flaw| format!("line {}: {}", flaw.line, flaw.message))
}

pub struct Document<'a> {
    text: &'a str,
    root: ast::Value<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Flaw> {
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSON_WITH_COMMENTS);
        match parsed.map(|parsed| parsed.value) {
            Ok(Some(root)) => Ok(Self { text, root }),
            Ok(None) => {
                Err(Flaw { line: 1, message: format!("the file is empty; start with: {SMALLEST_CONFIG}") })
            }
            Err(error) => {
                let mut flaw = Flaw::at(text.as_bytes(), error.range().start, "");
                flaw.message = format!("not valid JSON: {}", clean_line(&error.kind().to_string(), 200));
                // A curly closing quote is only noticed on the next line.
                let mut nearby = text.lines().take(flaw.line).skip(flaw.line.saturating_sub(2));
                if nearby.any(|line| line.contains(SMART_QUOTES)) {
                    flaw.message.push_str("; there are smart quotes here, and JSON needs straight ones (\")");
                }
                Err(flaw)
            }
        }
    }

    pub fn to_json(&self) -> Result<Value, Flaw> {
        self.convert(&self.root, &Key::default())
    }

    fn convert(&self, node: &ast::Value, key: &Key) -> Result<Value, Flaw> {
        let flaw = |offset, problem: Problem| Flaw::at(self.text.as_bytes(), offset, problem);
        if key.steps().len() > MAX_CONFIG_DEPTH {
            return Err(flaw(
                node.start(),
                key.problem(format!("is nested past the limit of {MAX_CONFIG_DEPTH} levels")),
            ));
        }
        match node {
            ast::Value::NullKeyword(_) => Ok(Value::Null),
            ast::Value::BooleanLit(boolean) => Ok(boolean.value.into()),
            ast::Value::StringLit(string) => Ok(string.value.as_ref().into()),
            ast::Value::NumberLit(number) => serde_json::from_str(number.value)
                .map_err(|_| flaw(node.start(), key.problem("is not a number that JSON can hold"))),
            ast::Value::Array(array) => array
                .elements
                .iter()
                .enumerate()
                .map(|(at, item)| self.convert(item, &key.item(at)))
                .collect(),
            ast::Value::Object(object) => {
                let mut map = Map::new();
                for property in &object.properties {
                    let name = property.name.as_str();
                    // Every value below copies its key, so an absurd name is cut short.
                    let key = key.child(crate::util::text::prefix(name, 256));
                    if map.insert(name.into(), self.convert(&property.value, &key)?).is_some() {
                        return Err(flaw(property.start(), key.problem("is set twice; keep one")));
                    }
                }
                Ok(map.into())
            }
        }
    }

    /// Finds the key's line, or for a missing key the line of the object that lacks it.
    pub fn locate(&self, problem: &Problem) -> Flaw {
        let (mut node, mut offset) = (&self.root, self.root.start());
        for step in problem.key.steps() {
            let next = match (node, step) {
                (ast::Value::Object(object), Step::Name(name)) => {
                    object.get(name).map(|p| (&p.value, p.start()))
                }
                (ast::Value::Array(array), Step::Index(at)) => {
                    array.elements.get(*at).map(|e| (e, e.start()))
                }
                _ => None,
            };
            let Some(next) = next else { break };
            (node, offset) = next;
        }
        Flaw::at(self.text.as_bytes(), offset, problem)
    }
}
