//! Wrappers of Jobs, Deployments and Services.

use crate::LAB;
use crate::harness::*;

/// A script that runs until `release` lets it succeed.
pub const HELD: &str = "until [ -e /released ]; do sleep 0.2; done";

pub fn release(t: &Scenario, item: &str) {
    // The container may end, and take `touch` with it, before kubectl has its exit code.
    let _ = t.kubectl(
        &[
            "exec",
            t.running_pods(item, 1)[0].name(),
            "--",
            "touch",
            "/released",
        ],
        "",
    );
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn an_app_wrapper_of_two_jobs_holds_completion_until_the_longer_ends() {
    let t = LAB.shared();
    let held = |name| {
        tracked(
            job(
                name,
                1,
                script("50m", HELD).set("spec.containers.0.image", "ubuntu"),
            ),
            "Complete",
        )
    };
    let w = t.submit(app_wrapper("work", [held("short"), held("long")]));
    t.until_pods(2, is_running);
    release(&t, "job-short");
    w.reaches("RunningHoldCompletion");
    t.until_usage("{cpu: 50m, pods: 1}");
    release(&t, "job-long");
    w.reaches("Completed");
    assert_eq!(
        w.states(),
        ["Running", "RunningHoldCompletion", "Completed"]
    );
    t.until_usage("{}");
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn a_job_reaches_a_deployment_through_a_service_and_its_log_stays() {
    let t = LAB.shared();
    let server = script(
        "50m",
        "mkdir /www && echo mustered > /www/index.html && exec httpd -f -p 8080 -h /www",
    );
    let client = script(
        "50m",
        "until timeout 3 wget -qO- http://front:8080; do sleep 1; done",
    );
    let w = t.submit(wrapper(
        "work",
        [
            deployment("web", 1, server),
            service("front", "web"),
            job("client", 1, client),
        ],
    ));
    w.reaches("Completed");
    t.until_pods(0, is_live);
    assert_mentions(
        t.kubectl(&["logs", "job/client"], "").unwrap(),
        &["mustered"],
    );
    assert_mentions(
        t.muster(&["logs", "work", "client"], "").ok(),
        &["[client-", "] mustered"],
    );
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn pods_that_cannot_start_are_explained_in_their_own_words() {
    let t = LAB.shared();
    let claim = unprovisioned("50m");
    let image = unpullable("50m").with(MAIN, "imagePullPolicy: Never");
    let w = t.submit(wrapper(
        "work",
        [job("image", 1, image), job("volume", 1, claim)],
    ));
    w.until(|status| {
        status
            .item("image")
            .text("message")
            .contains("ErrImageNeverPull")
    });
    w.until(|status| {
        status
            .item("volume")
            .text("message")
            .contains("unbound immediate PersistentVolumeClaims")
    });
    w.stays("Starting");
}
