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

/// The end of a program's output, as one clean line of at most `max_chars` characters.
pub fn last_lines(output: &str, max_chars: usize) -> String {
    let mut lines =
        output.rsplit(['\n', '\r']).map(|line| clean_line(line, max_chars)).filter(|line| !line.is_empty());
    let mut kept = lines.next().unwrap_or_default();
    for longer in lines {
        let longer = format!("{longer} | {kept}");
        if longer.chars().count() > max_chars {
            break;
        }
        kept = longer;
    }
    kept
}

/// Control characters, line separators, and the marks that reorder text on screen.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Lines and tabs stay. Any other control character, and any character that could hide in the text, is spelt as JSON
/// would, so JSON keeps its meaning.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    // The last character that shows, and how many that do not have followed it.
    let (mut base, mut unseen) = (' ', 0);
    for c in text.replace("\r\n", "\n").chars() {
        let is_shown = if is_invisible(c) {
            unseen += 1;
            is_part_of(base, unseen, c)
        } else {
            (base, unseen) = (c, 0);
            !is_unprintable(c) || matches!(c, '\n' | '\t')
        };
        if is_shown {
            safe.push(c);
        } else {
            safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    safe
}

/// Unicode's `Default_Ignorable_Code_Point`, and the marks around an annotation.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Whether `c`, the nth invisible character after `base`, is one that an emoji or a script such as Persian needs there.
fn is_part_of(base: char, nth: usize, c: char) -> bool {
    match c {
        // The joiners.
        '\u{200c}' | '\u{200d}' => !base.is_ascii() && nth <= 2,
        // The variation selectors. A keycap is the only emoji that begins in ASCII.
        '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' => {
            nth == 1 && (!base.is_ascii() || c == '\u{fe0f}' && matches!(base, '0'..='9' | '#' | '*'))
        }
        // The tags that name a region's flag.
        '\u{e0020}'..='\u{e007f}' => base == '🏴' && nth <= 7,
        _ => false,
    }
}

/// `1 run`, `2 runs`.
pub fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `12 KiB`, `1.5 GiB`.
pub fn bytes(count: u64) -> String {
    match count >> 20 {
        0 => format!("{} KiB", count.div_ceil(1024)),
        mib @ 1..1024 => format!("{mib} MiB"),
        mib => format!("{:.1} GiB", mib as f64 / 1024.0),
    }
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
    fn what_could_disguise_text_is_spelt_out_and_json_keeps_its_meaning() {
        let hidden =
            "\u{202e}\u{2066}\u{200e}\u{200f}\u{61c}\u{200b}\u{200d}\u{feff}\u{3164}\u{fe0f}\u{e0041}\u{9b}";
        for c in hidden.chars() {
            let text = format!("a{c}b");
            let json = escaped(&serde_json::to_string(&text).unwrap());
            assert!(json.is_ascii(), "{json:?}");
            assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
        assert_eq!(escaped("é\u{fe01}\u{fe02}"), "é\u{fe01}\\ufe02");
    }

    #[test]
    fn scripts_and_emoji_stay_as_they_are() {
        let scotland = "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
        for text in
            ["שלום", "می\u{200c}خواهم", "👩\u{200d}💻", "❤\u{fe0f}\u{200d}🔥", "1\u{fe0f}\u{20e3}", scotland]
        {
            assert_eq!(escaped(text), text);
        }
    }

    #[test]
    fn the_last_lines_that_fit_are_kept() {
        assert_eq!(last_lines("one\ntwo\r\n\n10%\r99%\n", 16), "two | 10% | 99%");
        assert_eq!(last_lines("short\na very long line", 8), "a very …");
    }

    #[test]
    fn a_clean_line_has_no_escapes_and_fits() {
        assert_eq!(clean_line(" a\r\n\u{1b}[31mb\u{202e} ", 20), "a [31mb");
        assert_eq!(clean_line("日本語です", 4), "日本語…");
        assert_eq!(clean_line("four", 4), "four");
        assert_eq!(prefix("日本", 4), "日");
    }
}
