//! Picks the parts of a record that say what is wrong, for dialects whose status has no field for the record's whole
//! message.

use muster_api::{ItemState, ItemStatus, Reason, WrapperStatus};
use muster_workload::lifecycle::REFUSED;

use super::Report;

/// A request about its pods or objects that the API server keeps refusing.
pub fn refusal(report: &Report) -> Option<String> {
    report
        .observed
        .refusal
        .as_ref()
        .map(|words| format!("{REFUSED}{words:.1000}"))
}

/// The first problem among the items of a running attempt. Gated pods beyond `minMember` are normal, and are not
/// reported.
pub fn trouble(record: &WrapperStatus) -> Option<String> {
    let only_grows = |item: &ItemStatus| {
        item.state == ItemState::Running
            && item.reason == Reason::PodsGated
            && item.short_since.is_none()
    };
    let mut items = record
        .items
        .iter()
        .filter(|item| record.state.is_active() && !only_grows(item));
    items.find_map(|item| Some(format!("item {:?}: {}", item.name, item.trouble()?)))
}

/// Joins messages with semicolons, and leaves out those that are empty or already included.
pub fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts
        .into_iter()
        .flatten()
        .fold(String::new(), |all, part| match all.as_str() {
            "" => part,
            _ if all.contains(&part) => all,
            _ => format!("{all}; {part}"),
        })
}
