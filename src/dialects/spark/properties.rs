//! Java's properties format.
//!
//! The `java-properties` crate is not used because it refuses surrogate pairs, which is how Java writes an emoji, and
//! writes escapes of other than four digits, which Java misreads.

use std::collections::BTreeMap;

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// The text is ASCII, so the reader's character set does not matter.
pub fn write(entries: &BTreeMap<String, String>) -> String {
    let mut text = String::new();
    for (key, value) in entries {
        escape(key, true, &mut text);
        text.push('=');
        escape(value, false, &mut text);
        text.push('\n');
    }
    text
}

fn escape(text: &str, is_key: bool, out: &mut String) {
    for (position, c) in text.char_indices() {
        match c {
            '\n' => out.push_str("\\n"),
            '\\' => out.push_str("\\\\"),
            ' ' if is_key || position == 0 => out.push_str("\\ "),
            '=' | ':' | '#' | '!' if is_key => out.extend(['\\', c]),
            ' '..='~' => out.push(c),
            _ => out.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04X}")),
            ),
        }
    }
}

/// The error is the number of the line where an entry with a malformed `\u` escape starts.
pub fn read(text: &str) -> Result<BTreeMap<String, String>, usize> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text
        .split(['\n', '\r'])
        .map(|line| line.trim_start_matches(BLANKS))
        .zip(1_usize..);
    let mut entries = BTreeMap::new();
    while let Some((mut line, number)) = lines.next() {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        let mut entry = String::new();
        while let Some(start) = continued(line) {
            entry.push_str(start);
            line = lines.next().map_or("", |(next, _)| next);
        }
        entry.push_str(line);
        let (key, value) = split(&entry);
        entries.insert(unescape(key).ok_or(number)?, unescape(value).ok_or(number)?);
    }
    Ok(entries)
}

/// The line without its last backslash, if that one is not itself escaped.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    line.strip_suffix('\\').filter(|_| backslashes % 2 == 1)
}

fn split(entry: &str) -> (&str, &str) {
    let mut escaped = false;
    let ends_key = |c: char| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    };
    let (key, rest) = entry.split_at(entry.find(ends_key).unwrap_or(entry.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (
        key,
        rest.strip_prefix(['=', ':'])
            .unwrap_or(rest)
            .trim_start_matches(BLANKS),
    )
}

fn unescape(text: &str) -> Option<String> {
    let (mut units, mut chars) = (Vec::new(), text.chars());
    while let Some(first) = chars.next() {
        let c = match (first, if first == '\\' { chars.next()? } else { first }) {
            ('\\', 'u') => {
                units.push((0..4).try_fold(0, |unit, _| {
                    Some(unit * 16 + chars.next()?.to_digit(16)? as u16)
                })?);
                continue;
            }
            ('\\', 'n') => '\n',
            ('\\', 'r') => '\r',
            ('\\', 't') => '\t',
            ('\\', 'f') => '\x0c',
            (_, plain) => plain,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    use super::*;

    const AWKWARD: &str = "([ \t\r\n\x0c\\\\=:#!u0]|(?s:.)){0,12}";

    #[test]
    fn every_form_of_entry_is_read() {
        let text = "# no \\\n  a 1\r\nb = 2 \rc:x\\\n   #y\n! no\nd\ne\\ f==\\u00e9\\uD83D\\uDE00\\t\\q\\\\\ng=h\\";
        let expected = r#"{a: "1", b: "2 ", c: "x#y", d: "", "e f": "=é😀\tq\\", g: h}"#;
        assert_eq!(read(text), Ok(yaml(expected)));
    }

    #[test]
    fn a_bad_escape_is_found_by_its_line() {
        assert_eq!(read("a=1\n\nb=C:\\users"), Err(3));
    }

    proptest! {
        #![proptest_config(muster_api::testing::seeded(512))]

        #[test]
        fn any_value_stays_one_line_of_text(entries in btree_map(AWKWARD, AWKWARD, 0..4)) {
            let text = write(&entries);
            prop_assert!(text.is_ascii());
            prop_assert_eq!(text.lines().count(), entries.len());
            prop_assert_eq!(read(&text), Ok(entries));
        }

        #[test]
        fn what_is_read_from_any_text_can_be_written_back(text in AWKWARD) {
            if let Ok(entries) = read(&text) {
                prop_assert_eq!(read(&write(&entries)), Ok(entries));
            }
        }
    }
}
