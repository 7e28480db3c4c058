//! Links that were probably meant as requests, and start nothing: the app takes `[[Claude]]` for another page.

use serde::Deserialize;
use serde_json::json;

use crate::core::{DAY, Millis, wall_clock};
use crate::km::bridge::{BridgeError, Client};
use crate::km::links;
use crate::sources::Explanation;
use crate::util::text::clean_line;

const SQL: &str = include_str!("near_misses.sql");
const RECENT: Millis = 7 * DAY;

/// Recent blocks with no status that link to a name near one of the pages', newest first, each with its id.
pub async fn find(client: &Client, pages: &[&str]) -> Result<Vec<(String, Explanation)>, BridgeError> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
        alias: String,
        page: String,
        content: String,
    }
    // SQLite can lower only ASCII, and the app keeps each name lowered by JavaScript.
    let lowered: serde_json::Map<_, _> =
        pages.iter().map(|page| (page.to_string(), page.to_lowercase().into())).collect();
    let params = [json!(client.workspace()), json!(lowered).to_string().into(), json!(wall_clock() - RECENT)];
    let rows: Vec<Row> = client.sql(SQL, &params).await?;
    let meant = rows.into_iter().filter(|row| links::outside_code(&row.content, &row.alias));
    Ok(meant.map(|row| (row.id, explanation(&format!("[[{}]]", row.alias), &row.page))).collect())
}

/// What the author of a text probably meant for a link to one of the pages.
pub fn in_text<'a>(content: &str, mut pages: impl Iterator<Item = &'a str>) -> Option<Explanation> {
    pages.find_map(|page| Some(explanation(&near_miss(content, page)?, page)))
}

fn explanation(written: &str, page: &str) -> Explanation {
    let reason =
        format!("{} is not a link to [[{page}]]; the name must match exactly", clean_line(written, 100));
    Explanation { watcher: None, gate: "near-miss".into(), reason }
}

fn near_miss(content: &str, name: &str) -> Option<String> {
    let wanted = name.to_lowercase();
    let is_near = |text: &str| {
        let text = text.split('|').next().unwrap_or_default().trim().to_lowercase();
        text.len() <= wanted.len() + 4 && strsim::damerau_levenshtein(&text, &wanted) <= 1
    };
    let mut links = content.split("[[").skip(1).filter_map(|rest| Some(rest.split_once("]]")?.0));
    let mut tags = content.split_whitespace().filter(|word| word.starts_with(['#', '@', '[']));
    (links.find(|link| *link != name && is_near(link)).map(|link| format!("[[{link}]]"))).or_else(|| {
        let is_tag = |tag: &&str| {
            !tag.contains(&format!("[[{name}]]")) && is_near(tag.trim_matches(|c: char| !c.is_alphanumeric()))
        };
        tags.find(is_tag).map(str::to_owned)
    })
}

#[cfg(test)]
mod tests {
    use super::near_miss;

    #[test]
    fn near_misses_are_quoted() {
        for written in
            ["[[Claude]]", "[[ claude ]]", "[[claude|label]]", "[[cluade]]", "#claude", "@Claude", "[claude]"]
        {
            assert_eq!(near_miss(&format!("ask {written} this"), "claude").as_deref(), Some(written));
        }
        assert_eq!(near_miss("claude, [[clouds]] and [[claude]]", "claude"), None);
    }
}
