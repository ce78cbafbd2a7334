//! The parts of a record that say what is wrong, for a status that has no place for its whole message.

use muster_api::{ItemState, ItemStatus, Reason, WrapperStatus};
use muster_workload::lifecycle::REFUSED;

use super::Report;

/// A request about its pods or objects that the API server keeps refusing.
pub fn refusal(report: &Report) -> Option<String> {
    report.observed.refusal.as_ref().map(|words| format!("{REFUSED}{words:.1000}"))
}

/// What is wrong with an item of an attempt under way. Pods beyond the gang that wait for room are as they should be.
pub fn trouble(record: &WrapperStatus) -> Option<String> {
    let only_grows = |item: &ItemStatus| {
        item.state == ItemState::Running && item.reason == Reason::PodsGated && item.short_since.is_none()
    };
    let mut items = record.items.iter().filter(|item| record.state.is_active() && !only_grows(item));
    items.find_map(|item| Some(format!("item {:?}: {}", item.name, item.trouble()?)))
}

/// Leaves out what is empty, or part of what went before.
pub fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().fold(String::new(), |all, part| match all.as_str() {
        "" => part,
        _ if all.contains(&part) => all,
        _ => format!("{all}; {part}"),
    })
}
