//! Kueue's part, played.

use std::sync::Once;

use crate::*;

const WORKLOAD: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "Workload");
const FLAVOR: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "ResourceFlavor");

fn say(t: &Scenario, workload: &Value, conditions: &[&str], more: Value) {
    let condition = |name: &&str| {
        let reason = if *name == "Evicted" {
            "Preempted"
        } else {
            name
        };
        json!({"type": name, "status": "True", "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
    };
    let status = more.set(
        "conditions",
        Value::from_iter(conditions.iter().map(condition)),
    );
    t.patch(
        WORKLOAD,
        &format!("{}/status", workload.name()),
        json!({"status": status}),
    );
}

fn admit(t: &Scenario, workload: &Value) {
    let set = workload.text("spec.podSets.0.name");
    let assignment = json!({"name": set, "flavors": {"cpu": t.namespace}});
    let update = json!({"name": set, "labels": {"checked": "yes"}});
    let check = yaml(
        "{name: check, state: Ready, message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}",
    );
    let status = json!({
        "admission": {"clusterQueue": "all", "podSetAssignments": [assignment]},
        "admissionChecks": [check.set("podSetUpdates", vec![update])],
    });
    say(t, workload, &["QuotaReserved", "Admitted"], status);
}

/// A scenario with a flavor that has one node.
fn with_kueue() -> (Scenario, String) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        install(FLAVOR, false);
        install(WORKLOAD, true);
    });
    let (t, _) = scenario("backend: {name: Kueue, queue: local}");
    let node = t.node("cpu: 8");
    t.create(
        object(FLAVOR, &t.namespace)
            .set("spec.nodeLabels", json!({"kubernetes.io/hostname": node})),
    );
    (t, node)
}

#[test]
fn quota_that_was_given_back_at_a_scale_down_is_asked_for_again_by_every_later_pod() {
    let (t, _) = with_kueue();
    t.submit(wrapper("work", [deployment("work", 2, endless("1"))]));
    let workload = t.only(WORKLOAD);
    admit(&t, &workload);
    t.running_pods("work", 2);
    t.patch(DEPLOYMENT, "work", yaml("spec: {replicas: 1}"));
    t.until(WORKLOAD, workload.name(), |now| {
        now.number("status.reclaimablePods.0.count") == 1
    });

    for replicas in [2, 3] {
        t.patch(DEPLOYMENT, "work", json!({"spec": {"replicas": replicas}}));
        let waiting = || {
            t.list(WORKLOAD)
                .into_iter()
                .find(|each| !each["status"].holds("Admitted"))
        };
        admit(
            &t,
            &t.lab.wait("a Workload for the new pod", || {
                waiting().ok_or(String::new())
            }),
        );
        t.running_pods("work", replicas);
    }
}

#[test]
fn a_workload_is_admitted_grown_evicted_admitted_again_and_finished() {
    let (t, node) = with_kueue();
    let elastic = job("work", 2, endless("1")).set("spec.completions", 3);
    let elastic = item(elastic.set(
        "metadata.labels",
        json!({"kueue.x-k8s.io/queue-name": "local"}),
    ));
    let w = t.submit(
        wrapper(
            "work",
            [elastic.with("taskGroups", "[{name: main, maxMember: 3}]")],
        )
        .set("spec.priority", 7),
    );
    let workload = t.only(WORKLOAD);
    let until = |test: &dyn Fn(&Value) -> bool| {
        t.until(WORKLOAD, workload.name(), |now| test(&now["status"]))
    };
    assert_eq!(
        (
            workload.text("spec.queueName"),
            workload.number("spec.priority")
        ),
        ("local", 7)
    );
    assert_eq!(workload.number("spec.podSets.0.count"), 2);
    say(&t, &workload, &["QuotaReserved"], json!({}));
    w.waits("BackendWaiting", &["admission checks"]);

    admit(&t, &workload);
    for pod in t.running_pods("work", 2) {
        assert_eq!(pod.label("checked"), "yes");
        assert_eq!(pod["spec"]["nodeSelector"]["kubernetes.io/hostname"], node);
    }
    assert_eq!(t.get(JOB, "work").label("kueue.x-k8s.io/queue-name"), "");
    until(&|status| status.holds("PodsReady"));
    let extra = || {
        t.lab.wait("a second Workload", || {
            t.list(WORKLOAD)
                .into_iter()
                .find(|w| w.uid() != workload.uid())
                .ok_or(String::new())
        })
    };
    let second = extra();
    t.catch_up();
    t.until_pods(1, is_gated);
    admit(&t, &second);
    t.running_pods("work", 3);

    say(
        &t,
        &workload,
        &["QuotaReserved", "Admitted", "Evicted"],
        json!({}),
    );
    let released = until(&|status| !status.holds("QuotaReserved") && status["admission"].is_null());
    assert!(released["status"].holds("Requeued") && !t.list(POD).iter().any(is_live));
    t.until_gone(WORKLOAD, second.name());
    assert_eq!(
        w.waits("BackendWaiting", &[]).text("history.0.reason"),
        "Preempted"
    );

    admit(&t, &workload);
    extra();
    t.finish("work", 2);
    until(&|status| status.number("reclaimablePods.0.count") == 1);
    t.finish("work", 1);
    assert_eq!(w.reaches("Completed").number("retries"), 0);
    until(&|status| status.holds("Finished"));
    assert_eq!(t.only(WORKLOAD).uid(), workload.uid());
}
