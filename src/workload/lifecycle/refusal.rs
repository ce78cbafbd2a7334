//! A request that the API server keeps refusing is told at the end of a status message, and read back from there after
//! a restart.

use muster_api::WrapperStatus;

/// The words with which that part of a message begins. Stored records contain them, so they must not change.
pub const REFUSED: &str = "the API server refuses to ";

pub fn noted_refusal(record: &WrapperStatus) -> Option<&str> {
    record
        .message
        .split_once(REFUSED)
        .map(|(_, refusal)| refusal)
}

/// A message without the refusal at its end, which may be over by now.
pub fn without_refusal(message: &str) -> &str {
    message
        .split_once(REFUSED)
        .map_or(message, |(before, _)| before.trim_end_matches([';', ' ']))
}

/// Replaces the refusal at the end of the record's message with the current one, if there is one.
pub fn note_refusal(record: &mut WrapperStatus, refusal: Option<&str>) {
    record
        .message
        .truncate(without_refusal(&record.message).len());
    if let Some(refusal) = refusal {
        let separator = if record.message.is_empty() { "" } else { "; " };
        record.message = format!("{}{separator}{REFUSED}{refusal}", record.message);
    }
}
