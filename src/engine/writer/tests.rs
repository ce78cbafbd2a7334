use super::*;

const LOST: Reply = Reply::Lost(String::new());

fn purpose(namespace: &str, act: Act) -> Purpose {
    Purpose { key: Key { namespace: namespace.into(), uid: "w".into() }, act }
}

fn submit(writer: &mut Writer, purpose: &Purpose) {
    writer.submit(purpose.clone(), Request::get(String::new()), Time::default());
}

#[test]
fn a_flood_in_one_namespace_holds_up_neither_another_nor_a_status() {
    let mut writer = Writer::default();
    (0..500).for_each(|pod| submit(&mut writer, &purpose("flood", Act::Delete(pod.to_string().into()))));
    let (other, status) = (purpose("quiet", Act::Create(1, "job".into())), purpose("flood", Act::Status));
    submit(&mut writer, &other);
    submit(&mut writer, &status);
    let released: Vec<_> = writer.release(Time::default()).into_iter().map(|(purpose, _)| purpose).collect();
    assert_eq!((released.len(), &released[0]), (IN_FLIGHT_PER_NAMESPACE + 2, &status));
    assert!(released.contains(&other) && writer.is_creating(&other.key));
}

#[test]
fn slow_namespaces_that_have_used_up_every_budget_do_not_hold_up_another() {
    let mut writer = Writer::default();
    let acts = |name: SmolStr| [Act::QueueStatus(name.clone()), Act::Create(1, name.clone()), Act::Ungate(name)];
    for namespace in ["a", "b", "c", "d", "e", "f"] {
        (0..200)
            .flat_map(|index| acts(index.to_string().into()))
            .for_each(|act| submit(&mut writer, &purpose(namespace, act)));
    }
    assert_eq!(writer.release(Time::default()).len(), 2 * IN_FLIGHT + GATES_IN_FLIGHT);
    let quiet = acts("pod".into()).map(|act| purpose("quiet", act));
    quiet.iter().for_each(|purpose| submit(&mut writer, purpose));
    assert_eq!(Vec::from_iter(writer.release(Time::default()).into_iter().map(|(purpose, _)| purpose)), quiet);
}

#[test]
fn a_request_that_starts_a_pod_is_in_doubt_from_when_it_is_sent_until_a_reply_tells() {
    let (mut writer, lift, now) = (Writer::default(), purpose("a", Act::Ungate("pod".into())), Time::default());
    let done = Reply::Done { body: String::new(), warnings: Vec::new() };
    let too_many = Reply::Refused { code: 429, message: String::new() };
    submit(&mut writer, &lift);
    assert!(!writer.may_have_started_pods());
    let tries = [
        (Outcome::Failed, &too_many),
        (Outcome::Failed, &LOST),
        (Outcome::Failed, &too_many),
        (Outcome::AwaitsWatch, &done),
    ];
    let doubts = tries.map(|(outcome, reply)| {
        writer.release(now);
        assert!(writer.may_have_started_pods());
        writer.finish(&lift, outcome, reply, now);
        submit(&mut writer, &lift);
        writer.may_have_started_pods()
    });
    assert_eq!(doubts, [false, true, true, false]);
}

#[test]
fn gates_have_a_budget_that_namespaces_share_and_leave_the_other_one_whole() {
    let mut writer = Writer::default();
    let floods = ["a", "b", "c", "d"];
    for namespace in floods {
        for name in (0..500).map(|index| SmolStr::from(index.to_string())) {
            submit(&mut writer, &purpose(namespace, Act::Nominate(name.clone())));
            submit(&mut writer, &purpose(namespace, Act::Create(1, name)));
        }
    }
    let released = writer.release(Time::default());
    for namespace in floods {
        let sent = released.iter().map(|(purpose, _)| purpose).filter(|sent| sent.key.namespace == namespace);
        let (gates, creates): (Vec<&Purpose>, Vec<_>) = sent.partition(|sent| matches!(sent.act, Act::Nominate(_)));
        assert_eq!((gates.len(), creates.len()), (GATES_IN_FLIGHT / 4, IN_FLIGHT / 4));
    }
    released.iter().for_each(|(purpose, _)| writer.finish(purpose, Outcome::Known, &LOST, Time::default()));
    assert_eq!(writer.release(Time::default()).len(), GATES_IN_FLIGHT + IN_FLIGHT);
}

#[test]
fn nominated_pods_are_let_through_in_turn_before_others_are_nominated() {
    let mut writer = Writer::default();
    (0..500).for_each(|pod| submit(&mut writer, &purpose("a", Act::Nominate(pod.to_string().into()))));
    let sent = writer.release(Time::default());
    assert_eq!(sent.len(), GATES_PER_NAMESPACE);
    let lifts = ["0", "1"].map(|pod| purpose("a", Act::Ungate(pod.into())));
    for ((nomination, _), lift) in sent.iter().zip(&lifts) {
        writer.finish(nomination, Outcome::Known, &LOST, Time::default());
        submit(&mut writer, lift);
    }
    assert_eq!(Vec::from_iter(writer.release(Time::default()).into_iter().map(|(purpose, _)| purpose)), lifts);
}

#[test]
fn what_is_aside_only_trickles_until_the_backlog_is_gone() {
    let (mut writer, now) = (Writer::default(), Time::default() + ASIDE_GAP);
    for index in 0..20 {
        let aside = Request { aside: true, ..Request::get(String::new()) };
        writer.submit(purpose("a", Act::Event(index)), aside, now);
        submit(&mut writer, &purpose("a", Act::Create(1, index.to_string().into())));
    }
    let mut sent = writer.release(now);
    assert_eq!(sent.iter().filter(|(_, request)| request.aside).count(), 1);
    writer.cancel_creates(&sent[0].0.key);
    sent.drain(..).for_each(|(purpose, _)| writer.finish(&purpose, Outcome::Known, &LOST, now));
    assert_eq!(
        Vec::from_iter(writer.release(now).iter().map(|(_, request)| request.aside)),
        [true; ASIDE_PER_NAMESPACE]
    );
}

#[test]
fn the_pause_after_a_failure_doubles_up_to_a_limit() {
    let (mut writer, purpose, start) = (Writer::default(), purpose("a", Act::Status), Time::default());
    let pauses = (0..10).map(|_| {
        submit(&mut writer, &purpose);
        writer.release(start);
        writer.finish(&purpose, Outcome::Failed, &LOST, start);
        let clock = Clock::at(start);
        assert!(!writer.is_free(&purpose, &clock));
        (clock.next_deadline().unwrap() - start).as_millis()
    });
    assert_eq!(Vec::from_iter(pauses), [100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000]);
}
