//! Ids with several parts, such as `alice/bob/THREAD`, as people shorten them.

pub const MIN_PREFIX_LEN: usize = 4;

/// The one id that `given` names. Its first parts may be left out, and its last cut short.
pub fn find<'a>(given: &str, ids: impl IntoIterator<Item = &'a str>) -> Result<Option<&'a str>, String> {
    let (lead, last) = split(given);
    let fits = |id: &&str| {
        let (id_lead, id_last) = split(id);
        (lead.is_empty()
            || id_lead.strip_suffix(lead).is_some_and(|rest| rest.is_empty() || rest.ends_with('/')))
            && (id_last == last || last.len() >= MIN_PREFIX_LEN && id_last.starts_with(last))
    };
    let mut found: Vec<&str> = ids.into_iter().filter(fits).collect();
    found.sort_unstable();
    found.dedup();
    if found.iter().any(|id| split(id).1 == last) {
        found.retain(|id| split(id).1 == last);
    }
    match found[..] {
        [first, second, ..] => Err(ambiguous(given, first, second)),
        _ => Ok(found.pop()),
    }
}

pub fn ambiguous(given: &str, first: &str, second: &str) -> String {
    format!("{given} could mean {} or {}; give more of it", first.min(second), first.max(second))
}

fn split(id: &str) -> (&str, &str) {
    id.rsplit_once('/').unwrap_or(("", id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_part_names_an_id_if_no_other_has_it() {
        let find =
            |given| find(given, ["me/bob/t", "me/bob/t/m1", "me/bob/plan", "me/bob/plan2", "me/rob/plan2"]);
        assert_eq!(find("t"), Ok(Some("me/bob/t")));
        assert_eq!(find("plan"), Ok(Some("me/bob/plan")));
        assert_eq!(find("rob/plan"), Ok(Some("me/rob/plan2")));
        assert_eq!((find("ob/plan"), find("m")), (Ok(None), Ok(None)));
        assert!(find("plan2").unwrap_err().contains("me/bob/plan2 or me/rob/plan2"));
    }
}
