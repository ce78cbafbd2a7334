//! Items that wait for a ProvisioningRequest, and flavors that turn out to have no nodes.

use muster_api::ProvisioningRequest;

use super::*;

const WAITING: (State, Reason) = (State::Starting, Reason::Provisioning);
const BACK_IN_LINE: (State, Reason) = (State::Requeuing, Reason::ProvisioningFailed);

fn request(name: &str, item: &str) -> ProvisioningRequest {
    yaml(&format!(
        "{{name: {name}, className: atomic, podSets: [{{item: {item}, taskGroup: main, count: 1}}]}}"
    ))
}

impl Play {
    /// Admitted in the flavor `spot`, with the request `r0` for the item `a`.
    fn asking(spec: &str, items: &str) -> Self {
        let mut play = Self::new(spec, items);
        play.record.flavor = Some("spot".into());
        let all = Vec::from_iter(0..play.record.items.len());
        await_nodes(
            &mut play.record,
            &play.validated,
            &all,
            vec![request("r0", "a")],
            play.now,
        );
        play
    }

    fn answer(&mut self, name: &str, answer: Answer) {
        self.provisioning.answers.insert(name.into(), answer);
    }

    fn creates(&mut self, seconds: i64) -> bool {
        let effects = self.effects_after(seconds);
        effects.iter().any(|it| matches!(it, Effect::Create(_)))
    }

    fn unschedulable_pod(&mut self, item: usize) {
        self.pod(item, Phase::Pending, None);
        let pod = Arc::make_mut(self.pods.last_mut().unwrap());
        pod.trouble = Some(("Unschedulable".into(), String::new()));
    }

    fn out_of_stock(&self) -> Vec<(&str, Span)> {
        let all = self.record.out_of_stock.iter();
        all.map(|(name, until)| (name.as_str(), *until - self.now))
            .collect()
    }
}

#[test]
fn no_item_is_created_before_provisioned_and_the_wait_uses_up_no_start_or_run_time() {
    let mut play = Play::asking("timeouts: {start: 60s, run: 100s}", TWO_JOBS);
    play.answer("r0", Answer::Waiting("no stock yet".into()));
    assert!(!play.creates(1000));
    assert_eq!(play.after(0), WAITING);
    assert!(
        play.record
            .message
            .ends_with("r0 asks for nodes for 1 pod: no stock yet")
    );

    let stored = play.record.clone();
    play.answer("r0", Answer::Provisioned);
    assert_eq!(play.done_after(0), "Create(0) Create(1)");
    assert!(must_be_stored(&stored, &play.record));
    assert_eq!(play.after(59).0, State::Starting);
    (0..2).for_each(|item| play.pod(item, Phase::Running, None));
    assert_eq!(play.after(40).0, State::Running);
    assert_eq!(play.after(1), (State::Failed, Reason::RunTimeout));
}

#[test]
fn three_failed_tries_send_the_wrapper_back_in_line_for_free_whatever_its_policy() {
    let mut play = Play::asking("restart: {policy: Never, onPreemption: Fail}", ONE_JOB);
    let ends =
        [Answer::Failed, Answer::Expired, Answer::Revoked].map(|end| end("has ended".into()));
    for (at, pause) in [(0, 10), (1, 20)] {
        play.answer(&format!("r{at}"), ends[at].clone());
        play.provisioning.plans = [(0, vec![request(&format!("r{}", at + 1), "a")])].into();
        for (seconds, requests) in [(1, 0), (pause - 1, 0), (1, 1)] {
            assert!(!play.creates(seconds));
            assert_eq!(play.record.provisioning[0].requests.len(), requests);
        }
    }
    play.answer("r2", ends[2].clone());
    assert_eq!(play.after(1), BACK_IN_LINE);
    assert_eq!(
        play.record.message,
        "it got no nodes in 3 tries: ProvisioningRequest r2 has ended"
    );
    assert_eq!(
        (play.record.retries, play.out_of_stock()),
        (0, vec![("spot", Span::seconds(600))])
    );

    play.provisioning.leftover = Some("ProvisioningRequest r2".into());
    assert_eq!(
        (play.after(1).0, play.record.provisioning.len()),
        (State::Requeuing, 1)
    );
    play.provisioning.leftover = None;
    assert_eq!(
        (play.after(1).0, play.record.provisioning.len()),
        (State::Pending, 0)
    );
}

#[test]
fn the_wait_ends_after_half_an_hour_in_which_the_controller_was_there() {
    let mut play = Play::asking("", ONE_JOB);
    assert_eq!(play.after_downtime(5000), WAITING);
    assert_eq!((play.after(1799), play.after(1)), (WAITING, BACK_IN_LINE));
    assert!(
        play.record
            .message
            .starts_with("it got no nodes within 30m")
    );
    assert_eq!(
        Play::asking("timeouts: {provisioning: 0s}", ONE_JOB).after(1 << 20),
        WAITING
    );
}

#[test]
fn an_expired_booking_ends_the_attempt_only_while_a_pod_lacks_its_node() {
    let outcome = |answer: fn(String) -> Answer, prepare: fn(&mut Play)| {
        let mut play = Play::asking("", ONE_JOB);
        play.answer("r0", Answer::Provisioned);
        play.after(1);
        prepare(&mut play);
        play.after(1);
        play.answer("r0", answer(String::new()));
        play.after(1)
    };
    assert_eq!(
        outcome(Answer::Expired, |play| play.unschedulable_pod(0)),
        BACK_IN_LINE
    );
    assert_eq!(
        outcome(Answer::Expired, |play| play.pod(0, Phase::Pending, None)).0,
        State::Starting
    );
    assert_eq!(
        outcome(Answer::Expired, |play| play.pod(0, Phase::Running, None)).0,
        State::Running
    );
    assert_eq!(
        outcome(Answer::Revoked, |play| play.pod(0, Phase::Running, None)),
        BACK_IN_LINE
    );
}

const PIPELINE: &str = "[{name: first, template: JOB}, {name: a, after: [first], template: JOB}]";

#[test]
fn a_later_item_waits_until_it_is_planned_and_then_for_its_request_if_it_needs_one() {
    for requests in [vec![], vec![request("r0", "a")]] {
        let mut play = Play::new("", PIPELINE);
        play.provisioning.pool_items = [1].into();
        play.end(0, true, None);
        assert!(!play.creates(1) && play.record.awaits_nodes("a"));
        play.provisioning.plans = [(0, requests.clone())].into();
        assert_eq!(play.creates(1), requests.is_empty());
        play.answer("r0", Answer::Provisioned);
        assert!(play.creates(1));
    }
}

#[test]
fn work_that_has_run_and_may_not_run_again_fails_when_a_later_item_gets_no_nodes() {
    let mut play = Play::new("restart: {onPreemption: Fail}", PIPELINE);
    play.provisioning.pool_items = [1].into();
    play.end(0, true, None);
    play.after(1);
    assert_eq!(
        play.after(1800),
        (State::Failed, Reason::ProvisioningFailed)
    );
}

#[test]
fn a_start_timeout_puts_the_flavor_out_of_stock_only_if_a_pod_found_no_node() {
    for (is_unschedulable, expected) in
        [(true, vec![("spot", Span::seconds(600))]), (false, vec![])]
    {
        let mut play = Play::new("", ONE_JOB);
        play.record.flavor = Some("spot".into());
        play.pod(0, Phase::Pending, None);
        if is_unschedulable {
            play.unschedulable_pod(0);
        }
        assert_eq!(play.after(600), (State::Requeuing, Reason::StartTimeout));
        assert_eq!(play.out_of_stock(), expected);
    }
}

#[test]
fn a_wrapper_remembers_an_earlier_flavor_for_as_long_as_it_gets_no_nodes() {
    let mut play = Play::asking("", ONE_JOB);
    play.record.out_of_stock = [("h100".into(), play.now)].into();
    assert_eq!(play.after(1800), BACK_IN_LINE);
    assert_eq!(play.out_of_stock().len(), 2);
    play.after(1);
    play.admit();
    play.end(0, true, None);
    assert_eq!(play.after(600).0, State::Completed);
    assert_eq!(play.out_of_stock(), []);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn whatever_the_autoscaler_says_items_are_created_only_once_all_requests_of_a_try_are_provisioned(
        steps in prop::collection::vec((0..5usize, 0..5usize, 0..400i64), 1..30),
    ) {
        let mut play = Play::new("", TWO_JOBS);
        await_nodes(&mut play.record, &play.validated, &[0, 1], Vec::new(), play.now);
        play.provisioning.plans = [(0, vec![request("r0", "a"), request("r1", "b")])].into();
        let words = String::new;
        let answers = [Answer::Provisioned, Answer::Waiting(words()), Answer::Failed(words()), Answer::Expired(words()), Answer::Revoked(words())];
        for (first, second, seconds) in steps {
            play.answer("r0", answers[first].clone());
            play.answer("r1", answers[second].clone());
            if play.creates(seconds) {
                prop_assert_eq!((first, second), (0, 0));
                break;
            }
            prop_assert_eq!(play.record.retries, 0);
            prop_assert!(!play.record.state.is_active() || play.now < Time::default() + Span::seconds(1800));
        }
    }
}
