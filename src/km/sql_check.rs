//! Lets through only SQL that reads.

use sqlite3_parser::ast::{Cmd, Stmt};
use sqlite3_parser::lexer::Scanner;
use sqlite3_parser::lexer::sql::{Parser, TokenType, Tokenizer};
use sqlite3_parser::{Bump, FallibleIterator};

use crate::limits::{MAX_SQL_BYTES, MAX_SQL_DEPTH};
use crate::util::text::clean_line;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SqlError {
    #[error("the SQL is empty; write one SELECT")]
    Empty,
    #[error("the SQL is {0} bytes long, and the limit is {MAX_SQL_BYTES}")]
    TooLong(usize),
    #[error("the SQL nests parentheses deeper than the limit of {MAX_SQL_DEPTH}")]
    TooDeep,
    #[error("the SQL does not parse: {0}")]
    Syntax(String),
    #[error("the SQL holds more than one statement; write one SELECT")]
    Several,
    #[error("only a SELECT is allowed, with or without WITH")]
    NotSelect,
    #[error("`{0}` can change the database, so the SQL may not name it; to match it as text, use a param")]
    Forbidden(String),
}

/// Accepts exactly one SELECT that calls nothing with a side effect.
///
/// Returns the statement without any semicolon or comment around it, for use as a subquery.
pub fn read_only(sql: &str) -> Result<String, SqlError> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(SqlError::TooLong(sql.len()));
    }
    // SQLite stops reading at a NUL, so it would run other text than was checked.
    if sql.contains('\0') {
        return Err(SqlError::Syntax("it holds a NUL character".into()));
    }
    let tokens = tokens(sql)?;
    let mut statements = tokens.split(|token| token.kind == TokenType::TK_SEMI).filter(|s| !s.is_empty());
    let statement = statements.next().unwrap_or_default();
    let (Some(first), Some(last)) = (statement.first(), statement.last()) else {
        return Err(SqlError::Empty);
    };
    if statements.next().is_some() {
        return Err(SqlError::Several);
    }
    if !matches!(first.kind, TokenType::TK_SELECT | TokenType::TK_WITH | TokenType::TK_VALUES) {
        return Err(SqlError::NotSelect);
    }
    check_depth(statement)?;
    check_names(statement)?;

    // The parser keeps its stack on the heap and its tree in this arena, so it never recurses.
    let arena = Bump::new();
    match Parser::new(&arena, sql.as_bytes()).next().map_err(syntax)? {
        Some(Cmd::Stmt(Stmt::Select(_))) => {
            sql.get(first.start..last.end).map(String::from).ok_or(SqlError::Empty)
        }
        _ => Err(SqlError::NotSelect),
    }
}

/// How many values a statement binds, counted as SQLite does: `?3` needs three, and a name counts once.
pub fn param_count(sql: &str) -> Result<usize, SqlError> {
    let mut names = std::collections::HashSet::new();
    let variables = tokens(sql)?.into_iter().filter(|token| token.kind == TokenType::TK_VARIABLE);
    Ok(variables.fold(0, |count: usize, token| match token.text.strip_prefix('?') {
        Some("") => count.saturating_add(1),
        Some(number) => count.max(number.parse().unwrap_or(usize::MAX)),
        None => count.saturating_add(names.insert(token.text).into()),
    }))
}

struct Token<'a> {
    kind: TokenType,
    text: &'a str,
    start: usize,
    end: usize,
}

fn tokens(sql: &str) -> Result<Vec<Token<'_>>, SqlError> {
    let mut scanner = Scanner::new(Tokenizer::new());
    let mut tokens = Vec::new();
    while let (start, Some((_, kind)), end) = scanner.scan(sql.as_bytes()).map_err(syntax)? {
        tokens.push(Token { kind, text: sql.get(start..end).unwrap_or_default(), start, end });
    }
    Ok(tokens)
}

fn syntax(error: impl ToString) -> SqlError {
    SqlError::Syntax(clean_line(&error.to_string(), 200))
}

fn check_depth(tokens: &[Token]) -> Result<(), SqlError> {
    let mut depth = 0_usize;
    for token in tokens {
        match token.kind {
            TokenType::TK_LP if depth == MAX_SQL_DEPTH => return Err(SqlError::TooDeep),
            TokenType::TK_LP => depth += 1,
            TokenType::TK_RP => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// A table-valued function needs no parentheses, so the name is refused wherever it stands.
fn check_names(tokens: &[Token]) -> Result<(), SqlError> {
    use TokenType::{TK_EQ, TK_ID, TK_LIKE_KW, TK_MATCH, TK_NE, TK_STRING};

    for (before, token) in tokens.iter().zip(tokens.iter().skip(1)) {
        // SQLite takes a 'string' for a table's name too, though never right after a comparison.
        let may_be_name = token.kind == TK_ID
            || token.kind == TK_STRING && !matches!(before.kind, TK_EQ | TK_NE | TK_LIKE_KW | TK_MATCH);
        // SQLite also skips a byte order mark, which this tokenizer takes as part of the name.
        let name = token.text.trim_matches(['"', '\'', '`', '[', ']', '\u{feff}']);
        if may_be_name && has_side_effects(name) {
            return Err(SqlError::Forbidden(clean_line(name, 60)));
        }
    }
    Ok(())
}

fn has_side_effects(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    match name.strip_prefix("powersync_") {
        Some(rest) => rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
        None => matches!(name.as_str(), "load_extension" | "pragma_optimize"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_select_comes_back_bare() {
        for sql in [
            "SELECT 1",
            "select ';' /* ; */ , \"a--b\", x'00', ?",
            "WITH x AS MATERIALIZED (SELECT 1 AS id) SELECT * FROM x",
            "SELECT id FROM blocks WHERE content IN ('DELETE', 'powersync_clear(1)', '日本')",
            "SELECT id FROM blocks WHERE content = 'powersync_clear' OR content LIKE 'powersync_%'",
        ] {
            for (before, after) in [("", ""), ("-- why\n", " ;; -- done"), (" ", " /* a */\r\n")] {
                assert_eq!(read_only(&format!("{before}{sql}{after}")).as_deref(), Ok(sql));
            }
        }
    }

    #[test]
    fn anything_else_is_refused() {
        assert_eq!(read_only(" ; -- nothing"), Err(SqlError::Empty));
        assert_eq!(read_only("SELECT 1; SELECT 2"), Err(SqlError::Several));
        for sql in ["DELETE FROM t", "PRAGMA x", "EXPLAIN SELECT 1", "WITH x AS (SELECT 1) DELETE FROM t"] {
            assert_eq!(read_only(sql), Err(SqlError::NotSelect), "{sql}");
        }
        // The last is one variable and a call to SQLite, but holds a string to this tokenizer.
        for sql in ["SELECT 1) --", "SELECT 'a", "SELECT 1 /*", "SELECT '\0'", "SELECT $a('), f(1) --')"] {
            assert!(matches!(read_only(sql), Err(SqlError::Syntax(_))), "{sql}");
        }
    }

    #[test]
    fn a_side_effect_is_refused_in_every_spelling() {
        for name in ["PowerSync_clear", "load_extension"] {
            for (open, close) in
                [("", ""), ("\"", "\""), ("`", "`"), ("[", "]"), ("'", "'"), ("\u{feff}", "")]
            {
                for shape in
                    ["SELECT @(1)", "SELECT @/**/(1)", "SELECT * FROM main.@(1)", "SELECT * FROM t, @"]
                {
                    let sql = shape.replace('@', &format!("{open}{name}{close}"));
                    assert_eq!(read_only(&sql), Err(SqlError::Forbidden(name.into())), "{sql}");
                }
            }
        }
    }

    #[test]
    fn size_and_depth_are_bounded_and_long_chains_need_no_stack() {
        let nested = |depth| format!("SELECT {}1{}", "(".repeat(depth), ")".repeat(depth));
        assert!(read_only(&nested(MAX_SQL_DEPTH)).is_ok());
        assert_eq!(read_only(&nested(MAX_SQL_DEPTH + 1)), Err(SqlError::TooDeep));
        assert_eq!(read_only(&" ".repeat(MAX_SQL_BYTES + 1)), Err(SqlError::TooLong(MAX_SQL_BYTES + 1)));
        for link in ["1+", "~", "NOT ", "1 AND ", "1 UNION SELECT "] {
            assert!(read_only(&format!("SELECT {}1", link.repeat((MAX_SQL_BYTES - 8) / link.len()))).is_ok());
        }
    }

    #[test]
    fn params_are_counted_as_sqlite_counts_them() {
        let sqlite = rusqlite::Connection::open_in_memory().unwrap();
        for sql in ["SELECT '?' -- ?", "SELECT ?, ?", "SELECT ?3, ?1, ?", "SELECT :a, :a, @a, $b, ?"] {
            assert_eq!(param_count(sql), Ok(sqlite.prepare(sql).unwrap().parameter_count()), "{sql}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::util::seeded::config() })]

        #[test]
        fn any_text_is_refused_or_comes_back_stable(
            sql in r#"(SELECT |WITH |.)( FROM | AS | JOIN | LEFT | IN | OVER |SELECT |--|/\*|\*/|[ a1x?;,.*()'"`\[\]\n]|.){0,8}"#
        ) {
            if let Ok(bare) = read_only(&sql) {
                prop_assert!(sql.contains(&bare));
                prop_assert_eq!(read_only(&bare), Ok(bare));
            }
        }
    }
}
