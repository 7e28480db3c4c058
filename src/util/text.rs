//! Making outside text safe for a log line, a terminal or a property.

/// One line of at most `max_chars` characters, with nothing that a terminal would act on.
pub fn clean_line(text: &str, max_chars: usize) -> String {
    let mut chars = text
        .split(|c: char| c.is_whitespace() || is_unprintable(c))
        .filter(|word| !word.is_empty())
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() && line.pop().is_some() {
        line.push('…');
    }
    line
}

/// Control characters, line separators, and the marks that reorder text on screen.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Lines and tabs stay. Any other control character is spelt as JSON would, so JSON keeps its meaning.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unprintable(c) && !matches!(c, '\n' | '\t') {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// `1 run`, `2 runs`.
pub fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The longest prefix of at most `max_bytes` that ends between characters.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    (0..=max_bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// At most `max_bytes` of the text, and a mark if there was more.
pub fn abridge(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.to_owned()
    } else {
        format!("{}… [cut short]", prefix(text, max_bytes))
    }
}

/// The text as one word of a POSIX shell.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:@".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clean_line_has_no_escapes_and_fits() {
        assert_eq!(clean_line(" a\r\n\u{1b}[31mb\u{202e} ", 20), "a [31mb");
        assert_eq!(clean_line("日本語です", 4), "日本語…");
        assert_eq!(clean_line("four", 4), "four");
        assert_eq!(prefix("日本", 4), "日");
    }
}
