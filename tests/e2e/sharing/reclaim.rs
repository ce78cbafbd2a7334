//! An idle guarantee is lent, and taken back when it is needed.

use super::*;

/// Two queues that are each guaranteed half of a node of 8 CPUs.
fn two_teams() -> (Scenario, String, String) {
    let t = on_node("cpu: 8");
    let [a, b] = ["a", "b"].map(|name| t.child_queue(name, "guaranteed: {cpu: 4}"));
    (t, a, b)
}

#[test]
fn the_fewest_borrowers_go_and_come_back_ahead_of_younger_work() {
    let (t, a, b) = two_teams();
    let small =
        ["s1", "s2", "s3", "s4", "s5"].map(|name| running(&t, in_queue(&b, single(name, "1"))));
    let large = running(
        &t,
        in_queue(&b, single("large", "3")).set("spec.restart.limit", 0),
    );
    let younger = t.submit(in_queue(&b, single("younger", "3")));
    younger.waits("NodesFull", &[]);

    let owner = running(&t, in_queue(&a, single("owner", "3")));
    assert_mentions(preempted(&large), &[&format!("{}/owner", t.namespace), &a]);
    small.iter().for_each(assert_untouched);
    large.until(|record| record["placeInLine"] == 1);

    t.finish("owner", 1);
    owner.reaches("Completed");
    assert_eq!(large.runs_attempt(2).number("retries"), 0);
    younger.stays("Pending");
}

#[test]
fn the_room_is_held_for_the_owner_while_a_victim_takes_its_time() {
    let (t, a, b) = two_teams();
    running(
        &t,
        in_queue(&b, single("kept", "4")).set("spec.priority", 1),
    );
    let victim = running(&t, in_queue(&b, gang("victim", 1, lingering("2"))));
    let owner = t.submit(in_queue(&a, single("owner", "4")));
    owner.waits("Preempting", &[]);
    let pod = stopping_pod(&t);

    let intruder = t.submit(in_queue(&b, single("intruder", "2")).set("spec.priority", 9));
    intruder.waits("RoomReserved", &["owner"]);
    let_go(&t, &pod);
    owner.reaches("Running");
    preempted(&victim);
    assert_eq!(intruder.stays("Pending")["attempt"], 0);
}

/// Two owners of 2 CPUs each reclaim from two borrowers of that size, which stop one after the other. Returns the
/// borrowers' records.
fn two_owners_reclaim() -> [Value; 2] {
    let (t, a, b) = two_teams();
    let kept = running(
        &t,
        in_queue(&b, single("kept", "4")).set("spec.priority", 1),
    );
    let victims = ["v1", "v2"].map(|name| running(&t, in_queue(&b, gang(name, 1, lingering("2")))));
    let first = t.submit(in_queue(&a, single("o1", "2")));
    stopping_pod(&t);
    let second = t.submit(in_queue(&a, single("o2", "2")));
    for pod in t.until_pods(2, |pod| !pod.at("metadata.deletionTimestamp").is_null()) {
        let_go(&t, &pod);
        t.catch_up();
    }
    first.reaches("Running");
    second.reaches("Running");
    assert_untouched(&kept);
    victims.map(|victim| victim.record())
}

#[test]
fn two_owners_do_not_count_the_same_victim() {
    two_owners_reclaim()
        .iter()
        .for_each(|victim| assert_eq!(victim.text("history.0.reason"), "Preempted"));
}

#[test]
fn each_of_two_owners_evicts_its_own_victim_and_starts_before_it() {
    let victims = two_owners_reclaim();
    assert_mentions(
        victims
            .each_ref()
            .map(|victim| victim.text("history.0.message"))
            .concat(),
        &["/o1", "/o2"],
    );
    victims
        .iter()
        .for_each(|victim| assert_eq!(victim["attempt"], 1));
}

#[test]
fn free_room_goes_to_an_owner_before_an_older_borrower() {
    let (t, a, b) = two_teams();
    running(&t, in_queue(&a, single("a-first", "2")));
    running(&t, in_queue(&b, single("b-first", "4")));
    t.set_queue("state: Held");
    let borrower = t.submit(in_queue(&b, single("borrower", "2")));
    let owner = t.submit(in_queue(&a, single("owner", "2")));
    owner.waits("QueueClosed", &[]);
    t.set_queue("state: Open");
    owner.reaches("Running");
    assert_eq!(borrower.record()["attempt"], 0);
}

#[test]
fn nothing_is_taken_beyond_the_guarantee_or_with_reclaim_off() {
    let (t, a, b) = two_teams();
    let borrower = running(&t, in_queue(&b, single("borrower", "8")));
    let greedy = t.submit(in_queue(&a, single("greedy", "5")));
    greedy.waits("NodesFull", &[]);
    assert_untouched(&borrower);
    greedy.delete();

    t.set_queue("preemption: {reclaim: false}");
    let modest = t.submit(in_queue(&a, single("modest", "4")));
    modest.waits("NodesFull", &[]);
    assert_untouched(&borrower);
    t.set_queue("preemption: {reclaim: true}");
    modest.reaches("Running");
}
