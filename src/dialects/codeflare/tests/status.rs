use muster_api::testing::seeded;
use muster_api::{PastAttempt, Time};
use muster_workload::lifecycle::{Observed, admit, list_items};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

/// The status at this second, of an AppWrapper that has had an attempt and has the earlier status `before`.
fn status(state: State, reason: Reason, remains: bool, before: &Value, second: i64) -> Value {
    let (translation, validated) = translate("", "[template: JOB]").unwrap();
    let (mut record, start) = (WrapperStatus::default(), Time::default());
    list_items(&mut record, &validated, |_, _| Default::default());
    admit(&mut record, &validated, start);
    record.history.push(PastAttempt {
        attempt: 1,
        admitted_at: start,
        ended_at: start,
        reason,
        message: String::new(),
    });
    (record.state, record.reason) = (state, reason);
    let observed = Observed {
        creating: remains,
        ..Observed::new(&record, vec![], vec![], &Default::default())
    };
    let mut stored: Value = object("", "[template: JOB]").read().unwrap();
    stored["status"] = before.clone();
    let (object, now) = (&raw(&stored.to_string()), start + Span::seconds(second));
    Codeflare::default().status(&Report {
        object,
        spec: &translation.spec,
        record: &record,
        observed: &observed,
        now,
    })
}

#[test]
fn a_wait_is_resetting_after_a_failure_and_otherwise_suspended() {
    let phase =
        |state, reason, remains| status(state, reason, remains, &Value::Null, 0)["phase"].take();
    for state in [State::Requeuing, State::Pending] {
        assert_eq!(
            [true, false].map(|remains| phase(state, Reason::ItemFailed, remains)),
            ["Resetting"; 2]
        );
        assert_eq!(
            [true, false].map(|remains| phase(state, Reason::Preempted, remains)),
            ["Suspending", "Suspended"]
        );
    }
    assert_eq!(
        phase(State::Suspended, Reason::ItemFailed, false),
        "Suspended"
    );
}

#[test]
fn becoming_unhealthy_and_suspending_are_each_told_once() {
    let running = status(State::Running, Reason::PodsUp, true, &Value::Null, 0);
    let told = |before: &Value, after: &Value| {
        Vec::from_iter(
            Codeflare::default()
                .events("aw", before, after)
                .iter()
                .map(|notice| notice.reason),
        )
    };
    for (state, reason, event) in [
        (State::Requeuing, Reason::ItemFailed, "Unhealthy"),
        (State::Suspended, Reason::Suspended, "Suspending"),
    ] {
        let next = status(state, reason, true, &running, 1);
        assert_eq!(
            (told(&running, &next), told(&next, &next)),
            (vec![event], vec![])
        );
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_status_settles_and_gives_kueue_no_quota_back_while_something_remains(
        steps in prop::collection::vec((
            select(vec![State::Pending, State::Starting, State::Running, State::Suspended, State::Requeuing, State::Completed, State::Failed]),
            select(vec![Reason::ItemFailed, Reason::Preempted, Reason::Suspended, Reason::NodeUnhealthy, Reason::StartTimeout]),
            any::<bool>(),
        ), 1..5),
    ) {
        let mut before = Value::Null;
        for (second, (state, reason, remains)) in (0..).zip(steps) {
            before = status(state, reason, remains, &before, second);
            prop_assert_eq!(&status(state, reason, remains, &before, 1_000_000), &before);
            let holds = |name| super::super::status::true_condition(&before, name).is_some();
            prop_assert_eq!(holds("ResourcesDeployed"), remains || state.is_active());
            prop_assert_eq!(holds("QuotaReserved"), holds("ResourcesDeployed") && state != State::Completed);
        }
    }
}
