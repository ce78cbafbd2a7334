use muster_api::Time;
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::*;
use super::{Outcome, RequestQueue};
use crate::protocol::{Action, Purpose, Reply, Request};

const LOST: Reply = Reply::Lost(String::new());

fn purpose(namespace: &str, action: Action) -> Purpose {
    Purpose {
        key: Key {
            namespace: namespace.into(),
            uid: "w".into(),
        },
        action,
    }
}

fn submit(queue: &mut RequestQueue, purpose: &Purpose) {
    queue.submit(
        purpose.clone(),
        Request::get(String::new()),
        Time::default(),
    );
}

#[test]
fn a_flood_in_one_namespace_holds_up_neither_another_nor_a_status() {
    let mut queue = RequestQueue::default();
    (0..500).for_each(|pod| {
        submit(
            &mut queue,
            &purpose("flood", Action::Delete(pod.to_string().into())),
        )
    });
    let (other, status) = (
        purpose("quiet", Action::Create(1, "job".into())),
        purpose("flood", Action::Status),
    );
    submit(&mut queue, &other);
    submit(&mut queue, &status);
    let released: Vec<_> = queue
        .release(Time::default())
        .into_iter()
        .map(|(purpose, _)| purpose)
        .collect();
    assert_eq!(
        (released.len(), &released[0]),
        (IN_FLIGHT_PER_NAMESPACE + 2, &status)
    );
    assert!(released.contains(&other) && queue.is_creating(&other.key));
}

#[test]
fn slow_namespaces_that_have_used_up_every_budget_do_not_hold_up_another() {
    let mut queue = RequestQueue::default();
    let actions = |name: SmolStr| {
        [
            Action::QueueStatus(name.clone()),
            Action::Create(1, name.clone()),
            Action::Ungate(name),
        ]
    };
    for namespace in ["a", "b", "c", "d", "e", "f"] {
        (0..200)
            .flat_map(|index| actions(index.to_string().into()))
            .for_each(|action| submit(&mut queue, &purpose(namespace, action)));
    }
    assert_eq!(
        queue.release(Time::default()).len(),
        2 * IN_FLIGHT + GATES_IN_FLIGHT
    );
    let quiet = actions("pod".into()).map(|action| purpose("quiet", action));
    quiet.iter().for_each(|purpose| submit(&mut queue, purpose));
    assert_eq!(
        Vec::from_iter(
            queue
                .release(Time::default())
                .into_iter()
                .map(|(purpose, _)| purpose)
        ),
        quiet
    );
}

#[test]
fn a_request_that_starts_a_pod_is_in_doubt_from_when_it_is_sent_until_a_reply_tells() {
    let (mut queue, lift, now) = (
        RequestQueue::default(),
        purpose("a", Action::Ungate("pod".into())),
        Time::default(),
    );
    let done = Reply::Done {
        body: String::new(),
        warnings: Vec::new(),
    };
    let too_many = Reply::Refused {
        code: 429,
        message: String::new(),
    };
    submit(&mut queue, &lift);
    assert!(!queue.may_have_started_pods());
    let tries = [
        (Outcome::Failed, &too_many),
        (Outcome::Failed, &LOST),
        (Outcome::Failed, &too_many),
        (Outcome::AwaitsWatch, &done),
    ];
    let doubts = tries.map(|(outcome, reply)| {
        queue.release(now);
        assert!(queue.may_have_started_pods());
        queue.finish(&lift, outcome, reply, now);
        submit(&mut queue, &lift);
        queue.may_have_started_pods()
    });
    assert_eq!(doubts, [false, true, true, false]);
}

#[test]
fn gates_have_a_budget_that_namespaces_share_and_leave_the_other_one_whole() {
    let mut queue = RequestQueue::default();
    let floods = ["a", "b", "c", "d"];
    for namespace in floods {
        for name in (0..500).map(|index| SmolStr::from(index.to_string())) {
            submit(
                &mut queue,
                &purpose(namespace, Action::Nominate(name.clone())),
            );
            submit(&mut queue, &purpose(namespace, Action::Create(1, name)));
        }
    }
    let released = queue.release(Time::default());
    for namespace in floods {
        let sent = released
            .iter()
            .map(|(purpose, _)| purpose)
            .filter(|sent| sent.key.namespace == namespace);
        let (gates, creates): (Vec<&Purpose>, Vec<_>) =
            sent.partition(|sent| matches!(sent.action, Action::Nominate(_)));
        assert_eq!(
            (gates.len(), creates.len()),
            (GATES_IN_FLIGHT / 4, IN_FLIGHT / 4)
        );
    }
    released
        .iter()
        .for_each(|(purpose, _)| queue.finish(purpose, Outcome::Final, &LOST, Time::default()));
    assert_eq!(
        queue.release(Time::default()).len(),
        GATES_IN_FLIGHT + IN_FLIGHT
    );
}

#[test]
fn nominated_pods_are_let_through_in_turn_before_others_are_nominated() {
    let mut queue = RequestQueue::default();
    (0..500).for_each(|pod| {
        submit(
            &mut queue,
            &purpose("a", Action::Nominate(pod.to_string().into())),
        )
    });
    let sent = queue.release(Time::default());
    assert_eq!(sent.len(), GATES_PER_NAMESPACE);
    let lifts = ["0", "1"].map(|pod| purpose("a", Action::Ungate(pod.into())));
    for ((nomination, _), lift) in sent.iter().zip(&lifts) {
        queue.finish(nomination, Outcome::Final, &LOST, Time::default());
        submit(&mut queue, lift);
    }
    assert_eq!(
        Vec::from_iter(
            queue
                .release(Time::default())
                .into_iter()
                .map(|(purpose, _)| purpose)
        ),
        lifts
    );
}

#[test]
fn background_requests_only_trickle_until_the_backlog_is_gone() {
    let (mut queue, now) = (RequestQueue::default(), Time::default() + BACKGROUND_GAP);
    for index in 0..20 {
        let background = Request {
            is_background: true,
            ..Request::get(String::new())
        };
        queue.submit(purpose("a", Action::Event(index)), background, now);
        submit(
            &mut queue,
            &purpose("a", Action::Create(1, index.to_string().into())),
        );
    }
    let mut sent = queue.release(now);
    assert_eq!(
        sent.iter()
            .filter(|(_, request)| request.is_background)
            .count(),
        1
    );
    queue.cancel_creates(&sent[0].0.key);
    sent.drain(..)
        .for_each(|(purpose, _)| queue.finish(&purpose, Outcome::Final, &LOST, now));
    assert_eq!(
        Vec::from_iter(
            queue
                .release(now)
                .iter()
                .map(|(_, request)| request.is_background)
        ),
        [true; BACKGROUND_PER_NAMESPACE]
    );
}

#[test]
fn the_pause_after_a_failure_doubles_up_to_a_limit() {
    let (mut queue, purpose, start) = (
        RequestQueue::default(),
        purpose("a", Action::Status),
        Time::default(),
    );
    let pauses = (0..10).map(|_| {
        submit(&mut queue, &purpose);
        queue.release(start);
        queue.finish(&purpose, Outcome::Failed, &LOST, start);
        let clock = Clock::at(start);
        assert!(!queue.may_send(&purpose, &clock));
        (clock.next_deadline().unwrap() - start).as_millis()
    });
    assert_eq!(
        Vec::from_iter(pauses),
        [100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000]
    );
}
