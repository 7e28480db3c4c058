//! Names in a watcher's config that its project lacks. GitHub takes a misspelt field for a blank one.

use super::config::{Board, USUAL_LANE_FIELD};
use super::github::{Field, Fields, Listing};
use crate::config::Watcher;
use crate::util::text::clean_line;

const MAX_LISTED_CHARS: usize = 300;

#[derive(Default)]
pub struct Misses {
    pub problems: Vec<String>,
    /// What may be meant: a pool of runners needs no lanes.
    pub doubt: Option<String>,
}

pub fn misses(watcher: &Watcher, board: &Board, listing: &Listing) -> Misses {
    let mut misses = Misses::default();
    let Some(all) = &listing.fields else { return misses };
    let find = |name: &str| all.iter().find(|field| field.name == name);
    // A value shows that GitHub has found the field, whatever it makes of a name's case.
    let lacks = |name: &str, has_value: fn(&Fields) -> bool| {
        find(name).is_none()
            && !listing.items.iter().any(|item| matches!(&item.fields, Ok(Some(fields)) if has_value(fields)))
    };
    let no_field = |name: &str, key: &str| {
        let known = listed(all.iter().map(|field| field.name.as_str()));
        format!("the project has no field {name}; add it, or set `{key}` to one of: {known}")
    };

    if lacks(&board.status_field, |fields| fields.status.is_some()) {
        misses.problems.push(no_field(&board.status_field, "statusField"));
    }
    if let Some(Field { name, options: Some(options) }) = find(&board.status_field)
        && !options.iter().any(|option| option.name.eq_ignore_ascii_case(&board.status_value))
    {
        let (value, known) = (&board.status_value, listed(options.iter().map(|option| option.name.as_str())));
        misses.problems.push(format!("{name} has no option {value}; set `statusValue` to one of: {known}"));
    }
    if lacks(&board.lane_field, |fields| fields.lane.is_some()) {
        let miss =
            format!("no issue can be pinned to a runner: {}", no_field(&board.lane_field, "laneField"));
        if board.lane_field != USUAL_LANE_FIELD {
            misses.problems.push(miss);
        } else if watcher.runners.len() > 1 {
            misses.doubt = Some(miss);
        }
    }
    misses
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    clean_line(&Vec::from_iter(names).join(", "), MAX_LISTED_CHARS)
}
