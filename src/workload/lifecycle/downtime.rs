//! Keeps the controller's downtime out of an attempt's run and total timeouts, if the attempt was waiting for Muster.

use muster_api::{Excused, ItemState, Span, Time, WrapperStatus};

use super::{StepInput, size};
use crate::view::Gate;

/// Since when the attempt has waited for Muster to create an item or to lift a gate.
fn held_since(input: &StepInput, record: &WrapperStatus) -> Option<Time> {
    let waits = input
        .items(record)
        .filter(|(item, _, status)| !item.optional && !status.state.is_over());
    let since = waits.filter_map(|(item, seen, status)| {
        if status.state == ItemState::Pending {
            // An item that became due only when the controller came back has waited since the items before it ended.
            let earlier = item
                .after
                .iter()
                .flat_map(|before| &input.observed.items[*before].pods);
            let due = status.due_at?;
            return Some(
                earlier
                    .filter_map(|pod| pod.ended)
                    .max()
                    .map_or(due, |ended| ended.min(due)),
            );
        }
        let short = size::short_groups(item, seen, status).flat_map(|short| short.waiting);
        let gated = short
            .filter(|pod| pod.gate != Gate::Open)
            .chain(seen.joining.iter().map(|(pod, _)| pod));
        gated.map(|pod| pod.created).min()
    });
    since.min()
}

pub fn add_excused_time(input: &StepInput, record: &mut WrapperStatus) {
    let (returned, before) = (input.clock.active_since, record.excused.unwrap_or_default());
    let is_timed = [input.timeouts.run, input.timeouts.total]
        .iter()
        .any(|limit| *limit > Some(Span::ZERO));
    let counted_until = before.until.max(record.admitted_at.unwrap_or(returned));
    if is_timed
        && counted_until < returned
        && let Some(since) = held_since(input, record).filter(|since| *since < returned)
    {
        let time = (returned + before.time) - since.max(counted_until);
        record.excused = Some(Excused {
            time,
            until: returned,
        });
    }
}
