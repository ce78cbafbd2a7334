//! All that other operators have left, as a controller finds it when it starts.

use super::scenario;
use crate::apache::{exiting, history, reaches};
use crate::harness::*;
use crate::kubeflow::{driver_of, shows};
use crate::moving::*;

#[test]
fn what_was_finished_is_not_touched_what_ran_is_counted_and_what_waited_runs_once() {
    let t = scenario();
    t.kill_controller();
    let left = |object: Value, status: Value| set_status(&t, &t.create(t.queued(object)), status);
    let spark = |name: &str, state: &str| left(kubeflow_spark(name), kubeflow_status(name, state));
    let mcad = |name: &str, template: Value, status: &str| {
        left(
            app_wrapper(name, [tracked(job(name, 1, template), "Complete")]),
            yaml(status),
        )
    };
    let finished = [
        spark("done", "COMPLETED"),
        left(exiting("done", 0), apache_status("ResourceReleased")),
        mcad(
            "done",
            instant("1"),
            "{state: Completed, queuejobstate: Completed}",
        ),
        mcad(
            "failed",
            instant("1"),
            "{state: Failed, queuejobstate: Failed}",
        ),
    ];
    left(
        kubeflow_spark("expired").set("spec.timeToLiveSeconds", 60),
        kubeflow_status("expired", "FAILED"),
    );

    // The operator was stopped between creating this driver and writing the status.
    let unsaid = their_pod(
        &t,
        &t.create(t.queued(kubeflow_spark("unsaid"))),
        KUBEFLOW_LABEL,
        "driver",
    );
    their_job(
        &t,
        &mcad("running", endless("1"), "{state: Running, canrun: true}"),
    );
    let job_pod = t
        .until_pods(1, |pod| {
            pod.label("job-name") == "running" && is_running(pod)
        })
        .remove(0);

    spark("pi", "PENDING_RERUN");
    left(exiting("again", 0), apache_status("ScheduledToRestart"));
    mcad(
        "queued",
        instant("1"),
        "{state: Pending, queuejobstate: Queueing}",
    );
    mcad("admitted", instant("1"), "{state: Pending, canrun: true}");

    let schedule = object(SPARK_SCHEDULE, "yearly")
        .with(
            "spec",
            "{schedule: '@every 9000h', concurrencyPolicy: Forbid}",
        )
        .set("spec.template", kubeflow_spark("run")["spec"].take());
    let schedule = left(
        schedule,
        yaml("{scheduleState: Scheduled, nextRun: '2020-01-01T00:00:00Z'}"),
    );
    let run = left(
        owned_by(kubeflow_spark("yearly-1"), &schedule),
        kubeflow_status("yearly-1", "RUNNING"),
    );
    let run_driver = their_pod(&t, &run, KUBEFLOW_LABEL, "driver");

    let (pods, jobs) = (t.record(POD), t.record(JOB));
    t.restart_controller(&[]);
    driver_of(&t, 1).exit(0);
    shows(&t, "pi", "COMPLETED");
    assert_mentions(
        history(&reaches(&t, "again", "ResourceReleased")),
        &["DriverRequested", "Succeeded"],
    );
    for name in ["queued", "admitted"] {
        t.until(APP_WRAPPER, name, |wrapper| {
            wrapper.text("status.state") == "Completed"
        });
    }
    t.until_gone(KUBEFLOW_SPARK, "expired");
    shows(&t, "unsaid", "RUNNING");
    t.until_usage("{cpu: 3, pods: 3}");

    t.kill_controller();
    t.end_pod(&unsaid, 0);
    t.restart_controller(&[]);
    shows(&t, "unsaid", "COMPLETED");
    t.until_usage("{cpu: 2, pods: 2}");
    [job_pod, run_driver]
        .iter()
        .for_each(|pod| t.end_pod(pod, 0));
    t.until_usage("{}");
    let schedule = t.until(SPARK_SCHEDULE, "yearly", |it| {
        it.list("status.pastSuccessfulRunNames") == ["yearly-1"]
    });
    assert_eq!(schedule.text("status.lastRunName"), "yearly-1");

    for object in &finished {
        assert_eq!(
            t.get(Kind::of(object), object.name()).revision(),
            object.revision(),
            "{object}"
        );
    }
    let made = |recording: &Recording, keep: fn(&Value) -> bool| {
        let own = recording
            .created()
            .into_iter()
            .filter(|it| !it.label("muster.dev/wrapper").is_empty() && keep(it));
        let mut names = Vec::from_iter(own.map(|it| it.name().to_owned()));
        names.sort();
        names
    };
    assert_eq!(made(&jobs, |_| true), ["admitted", "queued"]);
    assert_eq!(
        made(&pods, |pod| pod.label("spark-role") == "driver"),
        ["again-2-driver", "pi-driver"]
    );
}
