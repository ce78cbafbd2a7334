//! All state is in the API server, so `kill -9` and a restart change nothing.

use fastrand::Rng;

use super::scenario;
use crate::LAB;
use crate::harness::*;

#[test]
fn a_job_that_deletes_itself_while_the_controller_is_down_is_not_run_again() {
    let t = scenario();
    let jobs = t.record(JOB);
    let w = t.submit(wrapper(
        "work",
        [job("fleeting", 1, endless("1")).set("spec.ttlSecondsAfterFinished", 0)],
    ));
    w.reaches("Running");
    t.kill_controller();
    t.finish("fleeting", 1);
    t.until(JOB, "fleeting", |job| {
        job.at("metadata.deletionTimestamp").is_string()
    });

    t.restart_controller(&[]);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    t.until_gone(JOB, "fleeting");
    assert_eq!(jobs.created_names(), ["fleeting"]);
}

#[test]
fn after_a_restart_usage_is_the_same_and_nothing_that_ended_runs_again() {
    let t = scenario();
    t.set_queue("max: {cpu: 4}");
    let jobs = t.record(JOB);
    let good = t.submit(gang("good", 1, instant("1")));
    let bad = t.submit(gang("bad", 1, script("1", "exit 1")));
    let running = t.submit(gang("running", 2, endless("1")));
    good.reaches("Completed");
    bad.reaches("Failed");
    running.reaches("Running");
    t.until_usage("{cpu: 2, pods: 2}");

    t.kill_controller();
    // It is there when the controller starts, and would fit if that admitted before it knew the usage.
    let waiting = t.submit(gang("waiting", 3, endless("1")));
    t.restart_controller(&[]);
    waiting.waits("QueueMaxReached", &["short by 1"]);
    let status = t.until_queue(|status| status["pending"] == 1);
    assert_eq!(
        amounts(&status["usage"]),
        amounts(&yaml("{cpu: 2, pods: 2}"))
    );
    for (w, state) in [(good, "Completed"), (bad, "Failed"), (running, "Running")] {
        assert_eq!(w.stays(state).number("attempt"), 1);
    }
    assert_eq!(jobs.created().len(), 3);
}

#[test]
fn a_pod_whose_wrapper_was_deleted_while_the_controller_was_down_loses_its_finalizer() {
    let t = scenario();
    let w = t.submit(wrapper("work", [pod("task", endless("1"))]));
    w.reaches("Running");
    t.kill_controller();
    w.delete();
    t.until(POD, "task", |pod| {
        pod.at("metadata.deletionTimestamp").is_string()
    });
    t.restart_controller(&[]);
    t.until_gone(POD, "task");
}

/// Wrappers of two pods at a time, in the shapes whose writes differ.
fn varied(name: &str, rng: &mut Rng) -> Value {
    let (first, second) = (format!("{name}-first"), format!("{name}-second"));
    let brief = || script("1", "sleep 0.3");
    match rng.u8(..5) {
        0 => wrapper(name, [config_map(name), job(&first, 2, brief())]),
        1 => wrapper(
            name,
            [job(&first, 2, brief()).set("spec.ttlSecondsAfterFinished", 0)],
        ),
        2 => wrapper(
            name,
            [
                job(&first, 2, instant("1")),
                item(job(&second, 1, brief())).set("after", vec![first]),
            ],
        ),
        3 => wrapper(name, [pod(&first, brief()), pod(&second, instant("1"))]),
        _ => app_wrapper(
            name,
            [&first, &second].map(|name| tracked(job(name, 1, brief()), "Complete")),
        ),
    }
}

#[test]
fn kills_during_a_stream_of_wrappers_create_nothing_twice_and_never_pass_the_max() {
    let t = scenario();
    t.set_queue("max: {cpu: 10}");
    let recordings = [POD, JOB, CONFIG_MAP, WRAPPER, APP_WRAPPER].map(|kind| t.record(kind));
    let changes = || recordings.iter().map(Recording::count).sum::<usize>();
    let (mut rng, mut wrappers) = (Rng::with_seed(9), Vec::new());
    for round in 0..12 {
        // Counted in changes, not in time, so that the kills land amid the work on a machine of any speed.
        let moment = changes() + rng.usize(4..36);
        wrappers
            .extend((0..3).map(|index| t.submit(varied(&format!("w{round}-{index}"), &mut rng))));
        t.lab.wait("the next kill", || {
            if changes() >= moment {
                Ok(())
            } else {
                Err("nothing happens".into())
            }
        });
        t.restart_controller(&[]);
    }

    for w in &wrappers {
        assert_eq!(w.reaches("Completed").number("attempt"), 1);
    }
    for recording in &recordings {
        let mut names = recording.created_names();
        names.sort();
        assert!(
            names.windows(2).all(|pair| pair[0] != pair[1]),
            "one was created twice: {names:?}"
        );
    }
    let most = recordings[0].most_live();
    assert!(
        (2..=10).contains(&most),
        "{most} pods of one CPU were live at once"
    );
    t.until_queue(|status| {
        amounts(&status["usage"]).is_empty() && status["running"] == 0 && status["pending"] == 0
    });
    t.submit(gang("whole", 1, endless("10"))).reaches("Running");
}

#[test]
fn an_absence_that_is_longer_than_the_start_timeout_fails_no_gated_work() {
    let t = scenario();
    // Its pod is refused until its account exists, so it comes only once the controller is down.
    let late = gang(
        "late",
        1,
        endless("1").set("spec.serviceAccountName", "late"),
    );
    let w = t.submit(late.with("spec", "{restart: {policy: Never}, timeouts: {run: 1h}}"));
    t.until_exists(JOB, "late");
    t.kill_controller();
    t.create(object(SERVICE_ACCOUNT, "late"));
    t.until_pods(1, is_gated);
    let long_ago = (jiff::Timestamp::now() - jiff::SignedDuration::from_mins(59)).to_string();
    let status = w
        .record()
        .set("admittedAt", long_ago.as_str())
        .set("items.0.dueAt", long_ago.as_str());
    t.patch(WRAPPER, "late/status", json!({"status": status}));

    t.restart_controller(&[]);
    assert!(w.runs_attempt(1).at("excused.time").is_string());
}

#[test]
fn pods_that_come_after_a_restart_go_to_the_nodes_of_the_stored_assignment() {
    let t = LAB.exclusive();
    let planned = t.node("cpu: 8");
    t.catch_up();
    // A paused Deployment makes no pods.
    let paused = deployment("web", 2, endless("1")).set("spec.paused", true);
    let w = t.submit(wrapper("work", [paused]));
    w.reaches("Starting");
    assert_eq!(
        *w.record().at("items.0.taskGroups.0.assignment.nodes"),
        json!({&planned: 2})
    );
    t.until_exists(DEPLOYMENT, "web");

    t.kill_controller();
    // A new plan would choose this node, since it is the tighter fit.
    t.node("cpu: 2");
    t.restart_controller(&[]);
    t.patch(DEPLOYMENT, "web", json!({"spec": {"paused": false}}));
    for pod in t.until_pods(2, is_running) {
        assert_eq!(pod.text("spec.nodeName"), planned);
    }
    w.runs_attempt(1);
}
