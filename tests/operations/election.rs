//! One writer at a time, and a standby that takes over.

use std::convert::identity;

use crate::cable::Cable;
use crate::harness::*;
use crate::replica::Replica;
use crate::scenario;

const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");

/// A queue with one gang running and one waiting for its room, and a standby that has watched this come about.
struct Setting<'a> {
    t: &'a Scenario,
    standby: Replica<'a>,
    running: Submitted<'a>,
    waiting: Submitted<'a>,
    jobs: Recording,
    leases: Recording,
}

impl<'a> Setting<'a> {
    fn under(t: &'a Scenario, leader: &Replica) -> Self {
        leader.leads();
        let (standby, jobs, leases) = (
            Replica::ready(t, identity, &[]),
            t.record(JOB),
            t.record(LEASE),
        );
        t.set_queue("max: {cpu: 2}");
        leader.until(
            "/metrics",
            200,
            &[&format!("muster_queue_max{{queue=\"{}\"", t.queue)],
        );
        let running = t.submit(gang("running", 2, endless("1")));
        running.reaches("Running");
        let waiting = t.submit(gang("waiting", 1, endless("1")));
        waiting.waits("QueueMaxReached", &[]);
        standby.logs("standing by");
        let metrics = standby.until(
            "/metrics",
            200,
            &["\nmuster_leader 0\n", "\nmuster_ready 1\n"],
        );
        assert!(!metrics.contains("muster_api_requests_total"), "{metrics}");
        Self {
            t,
            standby,
            running,
            waiting,
            jobs,
            leases,
        }
    }

    fn was_given_up(&self) -> bool {
        self.leases
            .changes()
            .iter()
            .any(|lease| lease.object.text("spec.holderIdentity").is_empty())
    }

    fn goes_on_undisturbed(&self) {
        self.standby.leads();
        let usage = format!(
            "muster_queue_usage{{queue=\"{}\",resource=\"cpu\"}} 2.0",
            self.t.queue
        );
        self.standby.until("/metrics", 200, &[&usage]);
        assert_eq!(self.jobs.created_names(), ["running"]);
        self.t.finish("running", 2);
        assert_eq!(self.running.reaches("Completed")["attempt"], 1);
        self.waiting.runs_attempt(1);
        assert_eq!(self.jobs.created_names(), ["running", "waiting"]);
    }
}

#[test]
fn a_leader_that_is_told_to_stop_hands_the_lease_over() {
    let t = scenario();
    let mut leader = Replica::ready(&t, identity, &[]);
    let setting = Setting::under(&t, &leader);
    leader.process.signal("TERM");
    assert!(
        leader.exits().success() && setting.was_given_up(),
        "{}",
        leader.log()
    );
    setting.goes_on_undisturbed();
}

#[test]
fn a_standby_takes_over_from_a_leader_that_is_killed() {
    let t = scenario();
    let leader = Replica::ready(&t, identity, &[]);
    let setting = Setting::under(&t, &leader);
    drop(leader);
    setting.goes_on_undisturbed();
    assert!(!setting.was_given_up());
}

#[test]
fn a_leader_that_is_cut_off_has_exited_before_another_holds_the_lease() {
    let (t, cable) = (scenario(), Cable::default());
    let mut leader = Replica::ready(&t, |config| cable.plug(config), &[]);
    let setting = Setting::under(&t, &leader);
    cable.cut();
    t.until(LEASE, "muster", |lease| {
        lease.number("spec.leaseTransitions") == 1
    });
    assert_eq!(
        leader.process.exit().and_then(|status| status.code()),
        Some(1)
    );
    assert_mentions(leader.log(), &["error: lost the lease"]);
    setting.goes_on_undisturbed();
}

#[test]
fn a_leader_that_was_paused_past_its_term_does_not_act_on_what_it_wakes_up_to() {
    let t = scenario();
    let mut leader = Replica::ready(&t, identity, &[]);
    let setting = Setting::under(&t, &leader);
    leader.process.signal("STOP");
    setting.standby.leads();
    setting.standby.process.signal("STOP");
    t.set_queue("max: {cpu: 3}");
    leader.process.signal("CONT");
    assert_eq!(leader.exits().code(), Some(1));
    setting.waiting.stays("Pending");
}

#[test]
fn a_leader_makes_its_lease_again_if_it_is_deleted() {
    let t = scenario();
    let leader = Replica::ready(&t, identity, &[]);
    let setting = Setting::under(&t, &leader);
    let holder = t.get(LEASE, "muster")["spec"]["holderIdentity"].take();
    t.delete(LEASE, "muster");
    assert_eq!(
        t.until_exists(LEASE, "muster")["spec"]["holderIdentity"],
        holder
    );
    setting
        .standby
        .until("/metrics", 200, &["\nmuster_leader 0\n"]);
}

#[test]
fn a_standby_that_is_cut_off_is_alive_but_not_ready() {
    let (t, cable) = (scenario(), Cable::default());
    let leader = Replica::ready(&t, identity, &[]);
    leader.leads();
    let standby = Replica::ready(&t, |config| cable.plug(config), &[]);
    cable.cut();
    standby.until("/readyz", 503, &["the API server has not answered"]);
    assert_eq!(standby.get("/healthz").0, 200);
}
