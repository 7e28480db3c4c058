//! Joining an operation with its fragments. GitHub refuses a document that has one it does not use.

const FRAGMENTS: &str = include_str!("fragments.graphql");

pub fn with_fragments(operation: &str) -> String {
    let mut unused: Vec<&str> = FRAGMENTS.split("fragment ").skip(1).collect();
    let mut document = operation.to_owned();
    while let Some(place) = unused.iter().position(|fragment| is_spread(fragment, &document)) {
        document.extend(["\nfragment ", unused.remove(place)]);
    }
    document
}

fn is_spread(fragment: &str, document: &str) -> bool {
    let name = fragment.split_whitespace().next();
    document.split_whitespace().any(|word| word.strip_prefix("...") == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_has_the_fragments_that_it_reaches_and_no_others() {
        let document = with_fragments("query { node { ...Summary } }");
        let names = document.lines().filter_map(|line| line.strip_prefix("fragment ")?.split(' ').next());
        assert_eq!(names.collect::<Vec<_>>(), ["Summary", "Reference"]);
    }
}
