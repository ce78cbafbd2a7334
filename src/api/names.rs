//! Derives names and label values that Kubernetes accepts from any text. The same text always gives the same name.

use sha2::{Digest, Sha256};

const MAX_NAME: usize = 63;

/// The first `digits` hexadecimal digits of a text's SHA-256. Stored objects depend on it, so it must never change.
pub fn digest(text: &str, digits: usize) -> String {
    Sha256::digest(text)
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .take(digits)
        .map(|d| format!("{d:x}"))
        .collect()
}

/// An object's name as a label value: itself, or if that is too long, its start and a hash of the whole.
pub fn shortened(name: &str) -> String {
    if name.len() <= MAX_NAME {
        return name.to_owned();
    }
    let start: String = name.chars().take(MAX_NAME - 9).collect();
    format!("{}-{}", start.trim_end_matches(['-', '.']), digest(name, 8))
}

/// The Secret in which a wrapper keeps the log of its last pod that failed and was removed.
pub fn saved_log_name(wrapper_uid: &str) -> String {
    format!("muster-log-{wrapper_uid}")
}

/// Whether a name can stand in the path of a request as it is.
pub fn is_plain_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.len() <= 253
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
}

/// A user's text for a message: in quotes, and cut short. A precision in `{:?}` cuts nothing.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Any text as a DNS label.
pub fn dns_label(text: &str) -> String {
    let plain = text
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    match plain.trim_matches('-') {
        "" => digest(text, 8),
        trimmed => shortened(trimmed),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_long_text_is_quoted_only_in_part() {
        assert_eq!(quoted("a\n"), r#""a\n""#);
        assert_eq!(
            quoted(&"é".repeat(81)),
            format!("\"{}\"...", "é".repeat(80))
        );
    }

    #[test]
    fn long_names_that_differ_only_at_the_end_stay_different() {
        let name = |end: &str| shortened(&format!("{}{end}", "a".repeat(100)));
        assert_ne!(name("x"), name("y"));
        assert_eq!(name("x").len(), 63);
        assert_eq!(digest("abc", 8), "ba7816bf");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn any_text_becomes_a_dns_label(text in ".{0,90}") {
            let label = dns_label(&text);
            prop_assert!((1..=63).contains(&label.len()) && !label.starts_with('-') && !label.ends_with('-'));
            prop_assert!(label.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-'));
        }
    }
}
