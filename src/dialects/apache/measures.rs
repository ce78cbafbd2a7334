//! The original operator's metrics of the time from one state to the next.

use muster_workload::view::Raw;

use super::journal::Journal;
use crate::{Measure, read_status};

const HELP: &str =
    "The time that applications were in the first state before they entered the second";

pub fn of_change(before: &Raw, after: &Raw) -> Vec<Measure> {
    let [old, new] = [before, after].map(|object| read_status::<Journal>(object).ok().flatten());
    let known = old.and_then(|old| Some(*old.transitions().last()?.0));
    let all = Vec::from_iter(new.iter().flat_map(Journal::transitions));
    let steps = all.iter().zip(all.iter().skip(1));
    let fresh = steps.filter(|(_, (number, _))| Some(**number) > known);
    Vec::from_iter(fresh.map(|((_, from), (_, to))| {
        let states = format!("from_{:?}_to_{:?}", from.state, to.state).to_lowercase();
        let name = format!("sparkappstatusrecorder_sparkapp_latency_{states}_duration_seconds");
        Measure::time(&name, HELP, to.at - from.at, &[])
    }))
}

#[cfg(test)]
mod tests {
    use muster_api::{Span, Time};
    use muster_workload::testing::raw;
    use serde_json::json;

    use super::*;
    use crate::apache::journal::Transition;
    use crate::apache::state::Summary;

    #[test]
    fn each_new_step_is_timed_once() {
        let stored = |journal: &Journal| {
            raw(&json!({"metadata": {"name": "pi"}, "status": journal}).to_string())
        };
        let at = |seconds| Time::default() + Span::seconds(seconds);
        let mut journal = Journal::new(at(0));
        journal.enter(Transition::new(Summary::DriverRequested, at(5), ""));
        let before = stored(&journal);
        journal.enter(Transition::new(Summary::DriverStarted, at(7), ""));
        let [measure] = &of_change(&before, &stored(&journal))[..] else {
            panic!("there is one new step")
        };
        assert!(
            measure
                .name
                .contains("_from_driverrequested_to_driverstarted_")
        );
        assert_eq!(measure.value, 2.0);
        assert_eq!(of_change(&before, &before), []);
    }
}
