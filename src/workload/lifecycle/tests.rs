use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::testing::{seeded, yaml};
use muster_api::{
    GroupKind, ItemState, PodLoss, Reason, Span, State, Time, Why, WrapperSpec, WrapperStatus,
    labels,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::item::ValidatedItems;
use crate::testing::{job, pod_template, try_validate};
use crate::view::{Gate, Membership, Object, Phase, Pod};

mod new_nodes;

/// A wrapper whose cluster is played by hand.
struct Play {
    spec: WrapperSpec,
    validated: ValidatedItems,
    record: WrapperStatus,
    objects: BTreeMap<usize, Arc<Object>>,
    pods: Vec<Arc<Pod>>,
    verdict: Verdict,
    provisioning: ObservedProvisioning,
    now: Time,
    active_since: Time,
}

impl Play {
    /// `JOB` in the items stands for a Job of one pod. The wrapper is admitted.
    fn new(spec: &str, items: &str) -> Self {
        let validated = try_validate(&items.replace("JOB", &job(1, "cpu: 1"))).unwrap();
        let (spec, now) = (yaml(&format!("{{items: [], {spec}}}")), Time::default());
        let mut play = Self {
            spec,
            validated,
            record: new_record(now),
            objects: BTreeMap::new(),
            pods: Vec::new(),
            verdict: Verdict::Nothing,
            provisioning: ObservedProvisioning::default(),
            now,
            active_since: now,
        };
        play.admit();
        play
    }

    fn admit(&mut self) {
        list_items(&mut self.record, &self.validated, |_, _| yaml("cpu: 1"));
        admit(&mut self.record, &self.validated, self.now);
    }

    fn object(&mut self, item: usize, status: Value) {
        let recorded = &self.record.items[item];
        let labels = json!({labels::WRAPPER_UID: "uid", labels::ATTEMPT: self.record.attempt.to_string(), labels::ITEM: recorded.name});
        let owners = json!([{"uid": "uid", "controller": true}]);
        let metadata = json!({"name": recorded.object_name, "uid": recorded.name, "labels": labels, "ownerReferences": owners});
        let raw =
            serde_json::from_str(&json!({"metadata": metadata, "status": status}).to_string())
                .unwrap();
        self.objects.insert(
            item,
            Arc::new(Object::new(
                GroupKind::of(&recorded.api_version, &recorded.kind),
                &raw,
            )),
        );
    }

    /// Gives an item its object and one pod in this phase.
    fn pod(&mut self, item: usize, phase: Phase, loss: Option<Reason>) {
        self.object(item, json!({}));
        let (attempt, name) = (self.record.attempt, self.record.items[item].name.as_str());
        let member = Membership {
            attempt,
            item: name.into(),
            group: "main".into(),
            ..Membership::default()
        };
        let loss = loss.map(|reason| PodLoss {
            at: self.now,
            reason,
            message: String::new(),
        });
        self.pods.retain(|pod| pod.name != name);
        self.pods.push(Arc::new(Pod {
            name: name.into(),
            member: Some(member),
            phase,
            loss,
            ..Pod::default()
        }));
    }

    fn end(&mut self, item: usize, succeeded: bool, loss: Option<Reason>) {
        self.pod(
            item,
            if succeeded {
                Phase::Succeeded
            } else {
                Phase::Failed
            },
            loss,
        );
        self.object(
            item,
            json!({"conditions": [{"type": if succeeded { "Complete" } else { "Failed" }, "status": "True"}]}),
        );
    }

    fn clear(&mut self) {
        self.objects.clear();
        self.pods.clear();
    }

    /// Steps after so many seconds, and returns the effects of the new record.
    fn effects_after(&mut self, seconds: i64) -> Vec<Effect> {
        self.now = self.now + Span::seconds(seconds);
        let mut observed = Observed::new(
            &self.record,
            self.objects.values().cloned().collect(),
            self.pods.clone(),
            &BTreeMap::new(),
        );
        observed.provisioning = self.provisioning.clone();
        let (spec, clock, verdict) = (
            &self.spec,
            &Clock::after_downtime(self.active_since, self.now),
            self.verdict.clone(),
        );
        let input = StepInput {
            spec,
            timeouts: spec.timeouts,
            validated: &self.validated,
            observed: &observed,
            verdict,
            clock,
        };
        self.record = advance(&input, &self.record);
        effects(&input, &self.record)
    }

    fn after(&mut self, seconds: i64) -> (State, Reason) {
        self.effects_after(seconds);
        (self.record.state, self.record.reason)
    }

    /// Muster is away for so many seconds, and steps as it returns.
    fn after_downtime(&mut self, seconds: i64) -> (State, Reason) {
        self.active_since = self.now + Span::seconds(seconds);
        self.after(seconds)
    }

    fn done_after(&mut self, seconds: i64) -> String {
        let words = self
            .effects_after(seconds)
            .into_iter()
            .map(|effect| match effect {
                Effect::Delete(object) => format!("Delete({})", object.name),
                Effect::DeletePod(pod) => format!("DeletePod({})", pod.name),
                other => format!("{other:?}"),
            });
        Vec::from_iter(words).join(" ")
    }
}

const ONE_JOB: &str = "[{name: a, template: JOB}]";
const TWO_JOBS: &str = "[{name: a, template: JOB}, {name: b, template: JOB}]";

#[test]
fn two_tasks_go_through_the_hold_to_completion() {
    let mut play = Play::new("", TWO_JOBS);
    play.pod(0, Phase::Running, None);
    assert_eq!(play.after(1).0, State::Starting);
    play.pod(1, Phase::Running, None);
    assert_eq!(play.after(1).0, State::Running);
    play.end(0, true, None);
    assert_eq!(
        (play.after(1).0, play.record.tasks.as_str()),
        (State::RunningHoldCompletion, "1/2")
    );
    play.objects.remove(&0);
    play.end(1, true, None);
    assert_eq!(play.after(1).0, State::Completed);
}

#[test]
fn podless_items_come_first_and_later_ones_are_only_checked() {
    let items = "[{name: a, template: JOB}, {name: s, template: {apiVersion: v1, kind: Service}}, {name: b, after: [a], template: JOB}]";
    let mut play = Play::new("", items);
    assert_eq!(play.done_after(0), "Create(1) Check(2)");
    play.object(1, json!({}));
    assert_eq!(play.done_after(0), "Create(0) Check(2)");
    play.end(0, true, None);
    assert_eq!(play.done_after(0), "Create(2)");
}

#[test]
fn an_item_that_left_the_cache_is_read_live_and_not_taken_for_missing() {
    let mut play = Play::new("", ONE_JOB);
    play.pod(0, Phase::Running, None);
    play.after(0);
    play.objects.clear();
    assert_eq!(
        (play.done_after(0).as_str(), play.record.state),
        ("Read(0)", State::Running)
    );
}

#[test]
fn the_restart_policy_decides_what_follows_each_end() {
    use State::{Completed, Failed, Requeuing};
    let ends = [
        (true, None),
        (false, None),
        (false, Some(Reason::NodeFailure)),
        (false, Some(Reason::Disrupted)),
    ];
    let policies = [
        (
            "Never",
            [(Completed, 0), (Failed, 0), (Failed, 0), (Failed, 0)],
        ),
        (
            "OnInfrastructureFailure",
            [(Completed, 0), (Failed, 0), (Requeuing, 1), (Requeuing, 0)],
        ),
        (
            "OnFailure",
            [
                (Completed, 0),
                (Requeuing, 1),
                (Requeuing, 1),
                (Requeuing, 0),
            ],
        ),
        (
            "Always",
            [
                (Requeuing, 1),
                (Requeuing, 1),
                (Requeuing, 1),
                (Requeuing, 0),
            ],
        ),
    ];
    for (policy, expected) in policies {
        let outcome = |(succeeded, loss)| {
            let mut play = Play::new(&format!("restart: {{policy: {policy}}}"), ONE_JOB);
            play.end(0, succeeded, loss);
            (play.after(1).0, play.record.retries)
        };
        assert_eq!(ends.map(outcome), expected, "{policy}");
    }
}

#[test]
fn pauses_double_until_the_retries_are_used_up() {
    let mut play = Play::new("", ONE_JOB);
    for pause in [10, 20, 40] {
        assert_eq!(play.after(599).0, State::Starting);
        assert_eq!(play.after(1), (State::Requeuing, Reason::StartTimeout));
        assert_eq!(
            (play.after(pause - 1).0, play.after(1).0),
            (State::Requeuing, State::Pending)
        );
        play.admit();
    }
    assert_eq!(play.after(600), (State::Failed, Reason::StartTimeout));
    assert!(play.record.retries_exhausted && play.record.history.len() == 3);
}

#[test]
fn what_has_happened_wins_over_a_deadline_and_over_suspension() {
    let mut play = Play::new("timeouts: {run: 1m}, suspend: true", ONE_JOB);
    play.end(0, true, None);
    assert_eq!(play.after(3600).0, State::Completed);
}

#[test]
fn min_available_counts_finished_items_and_gives_a_late_dip_the_full_allowance() {
    let mut play = Play::new("minAvailable: 2, timeouts: {start: 1m}", TWO_JOBS);
    play.end(0, true, None);
    play.pod(1, Phase::Running, None);
    assert_eq!(play.after(1000).0, State::RunningHoldCompletion);
    play.pods.clear();
    assert_eq!(
        (play.after(1000).0, play.after(59).0),
        (State::RunningHoldCompletion, State::RunningHoldCompletion)
    );
    assert_eq!(play.after(1), (State::Requeuing, Reason::BelowMinAvailable));
}

#[test]
fn at_the_end_only_what_still_runs_is_removed_and_its_maker_goes_first() {
    let server = format!(
        "{{apiVersion: apps/v1, kind: Deployment, spec: {{template: {}}}}}",
        pod_template("cpu: 1")
    );
    let mut play = Play::new(
        "retain: {duration: 1h}",
        &format!("[{{name: a, template: JOB}}, {{name: b, template: {server}}}]"),
    );
    play.pod(1, Phase::Running, None);
    play.end(0, true, None);
    assert_eq!(
        [play.done_after(0), play.done_after(60)],
        ["Delete(train-b)"; 2]
    );
    play.objects.remove(&1);
    assert_eq!(play.done_after(0), "DeletePod(b)");
    assert_eq!(play.done_after(3600), "Delete(train-a)");
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn whatever_happens_attempts_never_overlap_and_ends_stay(
        policy in prop::sample::select(vec!["Never", "OnInfrastructureFailure", "OnFailure", "Always"]),
        events in prop::collection::vec((0..9u8, 0..3usize, 0..400i64), 1..60),
    ) {
        let items = "[{name: a, template: JOB}, {name: b, template: JOB, role: Hold}, {name: c, after: [a], template: JOB}]";
        let mut play = Play::new(&format!("restart: {{policy: {policy}, limit: 2}}"), items);
        for (event, item, seconds) in events {
            let exists = play.record.state.is_active() && play.record.items[item].due_at.is_some();
            match event {
                0 | 1 if exists => play.pod(item, Phase::Running, None),
                2 if exists => play.end(item, true, None),
                3 if exists => play.end(item, false, [None, Some(Reason::Disrupted), Some(Reason::NodeFailure)][item]),
                4 => play.spec.suspend ^= true,
                5 => play.verdict = if item == 0 { Verdict::Evict(String::new()) } else { Verdict::Nothing },
                6 | 7 if !play.record.state.is_active() => play.clear(),
                _ if play.record.state == State::Pending => play.admit(),
                _ => {}
            }
            let before = play.record.clone();
            let effects = play.effects_after(seconds);
            let after = play.record.clone();
            prop_assert!(!before.state.is_final() || after.state == before.state);
            prop_assert!(after.retries <= 2 && after.history.len() <= 5);
            prop_assert!(after.state != State::Pending || (play.objects.is_empty() && play.pods.is_empty()));
            for (old, new) in before.items.iter().zip(&after.items) {
                prop_assert!(!old.state.is_over() || new.state == old.state);
            }
            for effect in effects {
                if let Effect::Create(item) = effect {
                    prop_assert!(after.state.is_active() && !play.objects.contains_key(&item));
                    prop_assert!(item != 2 || after.items[0].state == ItemState::Complete);
                }
            }
            // With no new input it settles.
            (0..3).for_each(|_| drop(play.effects_after(0)));
            let settled = play.record.clone();
            play.after(0);
            prop_assert_eq!(&play.record, &settled);
        }
    }
}

#[test]
fn a_consecutive_rule_starts_again_after_another_end_and_a_long_attempt_forgives_all() {
    let rules = "[{reasons: [ItemFailed], limit: 1, consecutive: true}, {reasons: [NodeFailure]}]";
    let mut play = Play::new(
        &format!("restart: {{policy: Never, limit: -1, resetAfter: 5m, rules: {rules}}}"),
        ONE_JOB,
    );
    let mut attempt = |seconds, loss| {
        play.end(0, false, loss);
        let state = play.after(seconds).0;
        play.clear();
        if play.after(1000).0 == State::Pending {
            play.admit();
        }
        state
    };
    let ends = [
        (1, None),
        (1, Some(Reason::NodeFailure)),
        (1, None),
        (300, None),
        (1, None),
    ];
    assert_eq!(
        ends.map(|(seconds, loss)| attempt(seconds, loss) == State::Failed),
        [false, false, false, false, true]
    );
}

#[test]
fn an_edit_takes_a_finished_wrapper_back_to_the_line_with_all_its_retries() {
    let mut play = Play::new("restart: {policy: OnFailure, limit: 0}", ONE_JOB);
    play.end(0, false, None);
    assert_eq!(play.after(1).0, State::Failed);
    play.verdict = Verdict::Edited("new".into());
    assert_eq!(
        (play.done_after(1).as_str(), play.record.reason),
        ("Delete(train-a)", Reason::SpecChanged)
    );
    assert_eq!(
        (
            play.record.retries_exhausted,
            play.record.attempts_before_edit
        ),
        (false, 1)
    );
}

#[test]
fn counters_that_were_edited_to_their_most_stay_there() {
    let mut play = Play::new(
        "restart: {rules: [reasons: [ItemFailed]]}",
        "[{name: a, template: JOB}]",
    );
    (play.record.attempt, play.record.retries_by_rule) = (u32::MAX, vec![u32::MAX]);
    play.end(0, false, None);
    assert_eq!(play.after(1).0, State::Requeuing);
    play.admit();
    assert_eq!(
        (play.record.attempt, play.record.retries_by_rule[0]),
        (u32::MAX, u32::MAX)
    );
}

#[test]
fn pod_counts_that_were_edited_to_their_most_do_not_wrap_round() {
    let mut play = Play::new("minAvailable: 1", "[{name: a, template: JOB}]");
    let pods = &mut play.record.items[0].pods;
    (pods.running, pods.succeeded, pods.failed) = (1, u32::MAX, u32::MAX);
    assert_eq!(pods.total(), u32::MAX);
    assert!(play.after(1).0.is_active());
}

#[test]
fn the_start_timeout_begins_anew_when_muster_returns() {
    let mut play = Play::new("restart: {policy: Never}", ONE_JOB);
    assert_eq!(
        (play.after_downtime(7200).0, play.after(599).0),
        (State::Starting, State::Starting)
    );
    assert_eq!(play.after(1), (State::Failed, Reason::StartTimeout));
}

#[test]
fn the_run_timeout_counts_an_absence_only_if_the_work_ran_through_it() {
    let mut held = Play::new("timeouts: {run: 1m}", ONE_JOB);
    assert_eq!(
        (held.after_downtime(3600).0, held.after_downtime(3600).0),
        (State::Starting, State::Starting)
    );
    held.pod(0, Phase::Running, None);
    assert_eq!(
        (held.after(59).0, held.after(1)),
        (State::Running, (State::Failed, Reason::RunTimeout))
    );

    let mut ran = Play::new("timeouts: {run: 1m}", ONE_JOB);
    ran.pod(0, Phase::Running, None);
    ran.after(1);
    assert_eq!(
        ran.after_downtime(3600),
        (State::Failed, Reason::RunTimeout)
    );
}

#[test]
fn a_waiting_wrapper_gets_its_chance_after_an_absence() {
    let mut play = Play::new("timeouts: {pending: 1m}", ONE_JOB);
    play.record = new_record(play.now);
    assert_eq!(
        (play.after_downtime(3600).0, play.after(59).0),
        (State::Pending, State::Pending)
    );
    assert_eq!(play.after(1), (State::Failed, Reason::PendingTimeout));
}

#[test]
fn free_retries_that_follow_each_other_back_off_until_an_attempt_lasts() {
    let mut play = Play::new("", ONE_JOB);
    let pauses = [1, 1, 1, 1, 3600, 1].map(|seconds| {
        play.pod(0, Phase::Running, None);
        play.verdict = Verdict::Unhealthy(String::new());
        assert_eq!(
            play.after(seconds),
            (State::Requeuing, Reason::NodeUnhealthy)
        );
        let pause = play
            .record
            .retry_at
            .map_or(0, |at| (at - play.now).as_millis() / 1000);
        play.clear();
        assert_eq!(play.after(pause).0, State::Pending);
        play.admit();
        pause
    });
    assert_eq!((pauses, play.record.retries), ([0, 10, 20, 40, 0, 0], 0));
}

#[test]
fn the_booking_is_kept_only_through_a_short_pause_and_only_until_it_is_reclaimed() {
    let crashed = |pause: &str| {
        let mut play = Play::new(
            &format!("restart: {{policy: OnFailure, backoff: {{initial: {pause}}}}}"),
            ONE_JOB,
        );
        play.end(0, false, None);
        play.after(1);
        play
    };
    assert_eq!(
        ["60s", "61s"].map(|pause| crashed(pause).record.is_keeping_room()),
        [true, false]
    );
    let mut stuck = crashed("1s");
    assert_eq!(
        (stuck.after(599).0, stuck.record.is_keeping_room()),
        (State::Requeuing, true)
    );
    assert_eq!(
        (stuck.after(1).0, stuck.record.is_keeping_room()),
        (State::Requeuing, false)
    );
    let mut play = crashed("60s");
    play.verdict = Verdict::Evict(String::new());
    assert_eq!(
        (play.after(1).0, play.record.is_keeping_room()),
        (State::Requeuing, false)
    );
}

#[test]
fn pods_that_outlive_their_complete_item_are_removed_while_the_wrapper_goes_on() {
    let mut play = Play::new("", TWO_JOBS);
    play.pod(0, Phase::Running, None);
    play.pod(1, Phase::Running, None);
    play.object(
        0,
        json!({"conditions": [{"type": "Complete", "status": "True"}]}),
    );
    assert_eq!(
        [play.done_after(0), play.done_after(5)],
        ["", "DeletePod(a)"]
    );
}

#[test]
fn a_job_that_reads_as_failed_before_its_pod_reads_as_evicted_is_disrupted() {
    let failed_first = || {
        let mut play = Play::new("", ONE_JOB);
        play.pod(0, Phase::Running, None);
        play.object(
            0,
            json!({"conditions": [{"type": "Failed", "status": "True"}]}),
        );
        assert!(play.after(1).0.is_active());
        play
    };
    let mut play = failed_first();
    play.end(0, false, Some(Reason::Disrupted));
    assert_eq!(play.after(1), (State::Requeuing, Reason::Disrupted));
    assert_eq!(
        failed_first().after(30),
        (State::Failed, Reason::ItemFailed)
    );
}

#[test]
fn a_pod_from_the_second_of_an_eviction_is_a_replacement_only_if_none_is_lacking() {
    for (size, reason) in [(2, Reason::Disrupted), (1, Reason::ItemFailed)] {
        let mut play = Play::new("", &ONE_JOB.replace("JOB", &job(size, "cpu: 1")));
        play.pod(0, Phase::Running, Some(Reason::Disrupted));
        play.pods.push(Arc::new(Pod {
            name: "other".into(),
            member: play.pods[0].member.clone(),
            phase: Phase::Running,
            created: play.now,
            ..Pod::default()
        }));
        play.after(1);
        play.end(0, false, None);
        play.pods.clear();
        assert_eq!(play.after(1).1, reason);
    }
}

fn no_room() -> Verdict {
    Verdict::Wait(Why::new(
        Reason::NodesFull,
        "nodes have room for 0 of 1 pods",
    ))
}

#[test]
fn an_attempt_with_no_start_timeout_goes_back_in_line_only_if_no_pod_runs_and_none_has_room() {
    let mut play = Play::new("minAvailable: 0", TWO_JOBS);
    play.pod(0, Phase::Running, None);
    play.pod(1, Phase::Pending, None);
    play.verdict = no_room();
    assert!(play.after(3600).0.is_active());
    play.pod(0, Phase::Pending, None);
    play.verdict = Verdict::Nothing;
    assert!(play.after(3600).0.is_active());
    play.verdict = no_room();
    assert_eq!(
        (play.after(1), play.record.retries),
        ((State::Requeuing, Reason::RoomLost), 0)
    );
}

#[test]
fn a_gated_pod_beyond_the_gang_does_not_make_a_start_timeout_free() {
    for (member, reason) in [
        (Gate::Open, Reason::StartTimeout),
        (Gate::Closed, Reason::RoomLost),
    ] {
        let mut play = Play::new("", ONE_JOB);
        play.pod(0, Phase::Pending, None);
        play.pods = [member, Gate::Closed]
            .map(|gate| {
                Arc::new(Pod {
                    gate,
                    ..Pod::clone(&play.pods[0])
                })
            })
            .into();
        play.verdict = no_room();
        assert_eq!(play.after(601), (State::Requeuing, reason));
    }
}

#[test]
fn a_job_that_has_given_up_fails_although_its_pods_do_not_stop() {
    for (fail_when, state) in [("", State::Failed), (", failWhen: []", State::Running)] {
        let mut play = Play::new("", &format!("[{{name: a, template: JOB{fail_when}}}]"));
        play.pod(0, Phase::Running, None);
        let target = json!({"type": "FailureTarget", "status": "True", "reason": "DeadlineExceeded", "lastTransitionTime": play.now});
        play.object(0, json!({"conditions": [target]}));
        assert_eq!(play.after(599).0, State::Running);
        assert_eq!(play.after(2).0, state);
    }
}
