//! One step of the state machine: chooses the rules for the record's state, and returns the next record.

use muster_api::{State, WrapperStatus};

use super::{
    ItemView, StepInput, Verdict, attempt, ending, existing, record, refusal, runs_on, waiting,
};

pub fn advance(input: &StepInput, record: &WrapperStatus) -> WrapperStatus {
    let mut next = record.clone();
    match record.state {
        _ if let Verdict::Edited(revision) = &input.verdict => {
            ending::restart_after_edit(&mut next, revision, input.clock.now)
        }
        State::Pending | State::Suspended | State::Requeuing
            if existing::has_finished(input) || existing::have_pods_succeeded(input, record) =>
        {
            existing::finish(input, &mut next)
        }
        State::Starting if input.awaits_first_nodes(record) && existing::has_finished(input) => {
            existing::finish(input, &mut next)
        }
        State::Pending => waiting::while_pending(input, &mut next),
        State::Suspended | State::Requeuing => waiting::between_attempts(input, &mut next),
        State::Starting | State::Running | State::RunningHoldCompletion => {
            attempt::advance(input, &mut next)
        }
        State::Completed | State::Failed => {
            let has_live_pods = |(item, seen, status): ItemView| {
                seen.has_live_pods() && runs_on(input, record, item, status)
            };
            if let Verdict::Evict(message) = &input.verdict
                && input.items(record).any(has_live_pods)
            {
                next.reclaimed.clone_from(message);
            }
        }
    }
    if !record.state.is_active() {
        // Until its objects are gone, the record is what makes a new leader look for them.
        if input.observed.provisioning.leftover.is_none() {
            next.provisioning.clear();
        }
        for (status, seen) in next.items.iter_mut().zip(&input.observed.items) {
            let live = seen.pod_counts();
            (status.pods.pending, status.pods.running) = (live.pending, live.running);
        }
    }
    refusal::note_refusal(&mut next, input.observed.refusal.as_deref());
    record::summarise(&mut next, input.clock.now);
    next
}
