//! `{{name}}` placeholders in a watcher's prompt.

/// Fills each `{{name}}` that `values` has, and keeps the others as they are.
///
/// There is one pass, so a note that itself holds `{{subtree}}` stays text.
pub fn render(template: &str, values: &[(&str, &str)]) -> String {
    let mut rendered = String::with_capacity(template.len());
    let mut rest = template;
    while let Some((before, name, after)) = next_placeholder(rest) {
        rendered.push_str(before);
        match values.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => rendered.push_str(value),
            None => rendered.extend(["{{", name, "}}"]),
        }
        rest = after;
    }
    rendered + rest
}

/// The name in each placeholder, in order.
pub fn placeholders(mut template: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (_, name, after) = next_placeholder(template)?;
        template = after;
        Some(name)
    })
}

/// Splits `text` into what precedes its first placeholder, the name, and what follows.
fn next_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(at, _)| {
        let (before, rest) = text.split_at_checked(at)?;
        let inner = rest.strip_prefix("{{")?;
        let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|&end| end > 0)?;
        let (name, rest) = inner.split_at_checked(end)?;
        Some((before, name, rest.strip_prefix("}}")?))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn known_names_are_filled_once_and_the_rest_is_kept() {
        let values = [("a", "{{b}}"), ("b", "日本")];
        for (template, wanted) in [
            ("{{a}} {{b}}{{b}}", "{{b}} 日本日本"),
            ("{{c}} {{}} {{ b }} {b} {{b", "{{c}} {{}} {{ b }} {b} {{b"),
            ("{{{b}}} {{x {{b}}", "{日本} {{x 日本"),
        ] {
            assert_eq!(render(template, &values), wanted);
        }
        assert_eq!(placeholders("{{a}} {x} {{{b_2}}}").collect::<Vec<_>>(), ["a", "b_2"]);
    }

    proptest! {
        #![proptest_config(crate::util::seeded::config())]

        #[test]
        fn one_name_renders_like_a_plain_replace(template in r"(\{|\}|\{\{|\}\}|a|b|.){0,40}") {
            prop_assert_eq!(render(&template, &[("a", "{{a}}!")]), template.replace("{{a}}", "{{a}}!"));
        }
    }
}
