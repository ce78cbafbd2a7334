//! Has the dispatcher refresh the messages, positions and estimates of waiting wrappers. That is done in slices, so
//! that a long queue does not delay admissions.

use muster_api::{Span, Time};
use muster_dispatch::{Dispatcher, EXPLANATION_SLICE};

use crate::writes::{Due, STATUS_GAP, Writes};

/// Between the starts of two slices of one round.
const SLICE_GAP: Span = Span::millis(25);

#[derive(Default)]
pub struct Explanations {
    not_before: Time,
}

impl Explanations {
    pub fn next_slice(&self, dispatcher: &Dispatcher) -> Option<Time> {
        dispatcher
            .has_stale_explanations()
            .then_some(self.not_before)
    }

    /// Has the next slice of gangs tried again, if one is due. The caller must run a cycle, and then `finish_slice`.
    pub fn start_slice(&self, dispatcher: &mut Dispatcher, now: Time) -> bool {
        if self.next_slice(dispatcher).is_none_or(|at| now < at) {
            return false;
        }
        if !dispatcher.is_explaining() {
            dispatcher.refresh_explanations();
        }
        dispatcher.request_messages(EXPLANATION_SLICE);
        true
    }

    pub fn finish_slice(&mut self, dispatcher: &mut Dispatcher, writes: &mut Writes, now: Time) {
        for key in dispatcher.take_explained(now, EXPLANATION_SLICE) {
            writes.statuses().defer(&Due::Waiting(key), now);
        }
        let pause = if dispatcher.is_explaining() {
            SLICE_GAP
        } else {
            STATUS_GAP.max(dispatcher.explanation_gap())
        };
        self.not_before = now + pause;
    }
}

#[cfg(test)]
mod tests {
    use muster_api::WrapperSpec;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::leader;

    #[test]
    fn a_new_leader_keeps_stored_places_and_estimates_until_its_first_refresh_ends() {
        // Each size is a class of its own, so that one slice does not cover them all.
        let count = 2 * EXPLANATION_SLICE;
        let (place, start) = (json!(7), json!("2030-01-01T00:00:00Z"));
        let wrapper = |n: usize| {
            let group = json!({"name": "main", "minMember": 1, "minResource": {"cpu": n + 1}});
            json!({
                "metadata": {"namespace": "a", "name": format!("w{n}"), "uid": format!("w{n}")},
                "spec": {"items": [{"name": "room", "taskGroups": [group]}]},
                "status": {
                    "state": "Pending",
                    "queue": "root.default",
                    "placeInLine": place,
                    "estimatedStart": start,
                },
            })
            .to_string()
        };
        let (_, sent) = leader(
            &WrapperSpec::NAMES,
            &Vec::from_iter((0..count).map(wrapper)),
        );
        let statuses = sent
            .iter()
            .map(|(_, request)| serde_json::from_str::<Value>(&request.body).unwrap())
            .filter_map(|mut object| object.get_mut("status").map(Value::take));
        let statuses = Vec::from_iter(statuses);
        assert!(!statuses.is_empty());
        for status in statuses {
            assert_eq!(
                (&status["placeInLine"], &status["estimatedStart"]),
                (&place, &start),
                "{status:#}"
            );
        }
    }
}
