//! The labels, annotations, gate and finalizer that Muster reads and sets, and names that are safe to use in them.

use sha2::{Digest, Sha256};

pub const WRAPPER: &str = "muster.dev/wrapper";
pub const WRAPPER_UID: &str = "muster.dev/wrapper-uid";
pub const ATTEMPT: &str = "muster.dev/attempt";
pub const ITEM: &str = "muster.dev/item";
pub const TASK_GROUP: &str = "muster.dev/task-group";
/// On a wrapper or a namespace it chooses the queue; on a pod it says which queue is charged.
pub const QUEUE: &str = "muster.dev/queue";
/// On a pod: the further queues that are charged, with commas between them.
pub const ADDITIONAL_QUEUES: &str = "muster.dev/additional-queues";
pub const PRIORITY: &str = "muster.dev/priority";
pub const PRIORITY_CLASS: &str = "muster.dev/priority-class";
pub const PENDING_TIMEOUT: &str = "muster.dev/pending-timeout";
pub const START_TIMEOUT: &str = "muster.dev/start-timeout";
pub const RUN_TIMEOUT: &str = "muster.dev/run-timeout";
/// Does what `spec.suspend` does, for kinds that have no such field or give it another meaning.
pub const SUSPEND: &str = "muster.dev/suspend";
/// Lets an object run that was restored without its status.
pub const RUN_RESTORED: &str = "muster.dev/run-restored";
/// On a saved log: the pod that wrote it.
pub const POD: &str = "muster.dev/pod";
pub const SAVED_LOG_KEY: &str = "log";

/// The reason of the condition DisruptionTarget on a pod that Muster preempts.
pub const PREEMPTION: &str = "PreemptionByMuster";
pub const GATE: &str = "muster.dev/admission";
pub const FINALIZER: &str = "muster.dev/result";

const MAX_NAME: usize = 63;

/// The first `digits` hexadecimal digits of a text's SHA-256. Stored objects depend on it, so it must never change.
pub fn digest(text: &str, digits: usize) -> String {
    Sha256::digest(text).iter().flat_map(|byte| [byte >> 4, byte & 15]).take(digits).map(|d| format!("{d:x}")).collect()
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
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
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
    let plain = text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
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
        assert_eq!(quoted(&"é".repeat(81)), format!("\"{}\"...", "é".repeat(80)));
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
