//! The controller's refusals: other teams' queues, the cap on priority, and forged status and labels.

use super::*;

/// Beside the tenant's own scenario, one whose queue is open only to its own namespace.
fn with_other_team() -> (Scenario, Scenario) {
    let t = scenario();
    let other = t.neighbour();
    other.set_queue(&format!(
        "namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}}",
        other.namespace
    ));
    (t, other)
}

fn work(name: &str) -> Value {
    gang(name, 1, endless("1"))
}

/// Lets the team run one pod, so that its queue's status is known to be later than what the tenant did.
#[track_caller]
fn assert_uncharged(team: &Scenario) {
    team.catch_up();
    team.submit(gang("probe", 1, endless("7")))
        .reaches("Running");
    let status = team.until_queue(|status| status["running"] == 1 && status.number("pending") == 0);
    assert_eq!(
        amounts(&status["usage"]),
        amounts(&yaml("{cpu: 7, pods: 1}"))
    );
}

fn member_of(wrapper: &Value, item: &str) -> Value {
    json!({"muster.dev/wrapper-uid": wrapper.uid(), "muster.dev/attempt": "1", "muster.dev/item": item})
}

#[test]
fn a_queue_that_is_not_open_to_the_namespace_is_refused_however_it_is_named() {
    let (t, other) = with_other_team();
    let (tenant, theirs) = (Tenant::editor(&t), other.queue.as_str());
    other.set_queue("acceptsWork: true");
    let mark = json!({"muster.dev/queue": theirs});
    let attempts = [
        work("field").set("spec.queue", theirs),
        work("spelling").set("spec.queue", other.namespace.to_uppercase()),
        work("below").set("spec.queue", other.child_queue("child", "{}")),
        work("label").set("metadata.labels", mark.clone()),
        work("annotation").set("metadata.annotations", mark.clone()),
        t.queued(work("additional"))
            .set("spec.additionalQueues", vec![theirs]),
        other.queued(app_wrapper("mcad", [untracked(config_map("a"))])),
        other.queued(apache_spark("apache")),
        t.queued(kubeflow_spark("kubeflow"))
            .set("spec.batchSchedulerOptions.queue", theirs),
    ];
    for attempt in attempts {
        tenant
            .submit(attempt)
            .waits("NamespaceNotAllowed", &[theirs]);
    }
    assert_forbidden(
        tenant.patch(
            NAMESPACE,
            &t.namespace,
            json!({"metadata": {"annotations": mark}}),
        ),
        &["cannot patch"],
    );
    assert_forbidden(
        tenant.patch(QUEUE, theirs, yaml("spec: {namespaceSelector: null}")),
        &["cannot patch"],
    );
    assert_uncharged(&other);
}

#[test]
fn an_edit_after_admission_moves_nothing_and_the_next_attempt_is_checked_again() {
    let (t, other) = with_other_team();
    let tenant = Tenant::editor(&t);
    let w = tenant.submit(t.queued(work("w")));
    w.reaches("Running");
    let refusal = tenant
        .patch(WRAPPER, "w", json!({"spec": {"queue": other.queue}}))
        .unwrap_err();
    assert_mentions(
        refusal.message,
        &["only while the wrapper is Pending or Suspended"],
    );
    tenant
        .patch(
            WRAPPER,
            "w",
            other.queued(json!({"spec": {"additionalQueues": [other.queue]}})),
        )
        .unwrap();
    assert_eq!(w.stays("Running")["queue"], t.queue);
    assert_uncharged(&other);

    tenant
        .patch(WRAPPER, "w", yaml("spec: {suspend: true}"))
        .unwrap();
    w.reaches("Suspended");
    tenant
        .patch(WRAPPER, "w", yaml("spec: {suspend: false}"))
        .unwrap();
    w.waits("NamespaceNotAllowed", &[&other.queue]);
}

#[test]
fn no_way_to_give_a_priority_passes_the_cap() {
    let t = scenario();
    let tenant = Tenant::editor(&t);
    t.create(object(PRIORITY_CLASS, &t.namespace).set("value", 1000));
    t.set_queue("{maxPriority: 5, maxRunning: 1, preemption: {lowerPriority: true}}");
    let at_cap = |name| t.submit(work(name).set("spec.priority", 5));
    let running = at_cap("a-running");
    running.reaches("Running");
    let next = at_cap("b-next");
    let attempts = [
        work("field").set("spec.priority", i32::MAX),
        work("slope").set("spec.prioritySlope", 1e300),
        work("class").set("spec.priorityClassName", t.namespace.as_str()),
        work("label").with("metadata.labels", "muster.dev/priority: '1000'"),
        work("mark").set(
            "metadata.annotations",
            json!({"muster.dev/priority-class": t.namespace}),
        ),
        app_wrapper("mcad", [untracked(job("mcad", 1, endless("1")))])
            .with("spec", "{priority: 99, priorityslope: 99}"),
        kubeflow_spark("spark").set(
            "spec.batchSchedulerOptions.priorityClassName",
            t.namespace.as_str(),
        ),
    ];
    for attempt in attempts {
        tenant
            .submit(t.queued(attempt))
            .waits("QueueMaxRunningReached", &[]);
    }
    assert_eq!(running.states(), ["Running"]);
    t.finish("a-running", 1);
    t.until_queue(|status| status["running"] == 1 && status["pending"] == 7);
    next.reaches("Running");
}

#[test]
fn status_cannot_be_forged_at_creation_by_an_edit_or_through_its_subresource() {
    let (t, other) = with_other_team();
    let tenant = Tenant::editor(&t);
    let real = other.submit(work("real"));
    let admitted = real.reaches("Running");
    real.delete();
    for manifest in [
        work("a"),
        app_wrapper("b", [untracked(config_map("b"))]),
        kubeflow_spark("c"),
        apache_spark("d"),
    ] {
        let kind = Kind::of(&manifest);
        let forged = json!({}).set(
            if kind == WRAPPER {
                "status"
            } else {
                "status.wrapper"
            },
            admitted.clone(),
        );
        let w = tenant.submit(other.queued(manifest.clone()).set("", forged.clone()));
        assert_eq!(w.created["status"], Value::Null);
        tenant.patch(kind, manifest.name(), forged.clone()).unwrap();
        assert_forbidden(
            tenant.patch(kind, &format!("{}/status", manifest.name()), forged),
            &["cannot patch"],
        );
        assert_eq!(w.waits("NamespaceNotAllowed", &[]).number("attempt"), 0);
    }
}

#[test]
fn labels_and_annotations_on_pods_and_templates_charge_no_other_team() {
    let (t, other) = with_other_team();
    let tenant = Tenant::editor(&t);
    let theirs = other.submit(wrapper("theirs", [config_map("a")]).set("spec.suspend", true));
    let waiting = tenant.submit(other.queued(work("waiting")));
    let also = tenant.submit(
        t.queued(work("also"))
            .set("spec.additionalQueues", vec![other.queue.as_str()]),
    );
    [&waiting, &also]
        .iter()
        .for_each(|w| drop(w.waits("NamespaceNotAllowed", &[])));
    let queues =
        json!({"muster.dev/queue": other.queue, "muster.dev/additional-queues": other.queue});
    let forged = |wrapper: &Value| {
        endless("1").set(
            "metadata",
            json!({"labels": member_of(wrapper, wrapper.name()), "annotations": queues}),
        )
    };
    // Muster deletes a pod that no attempt accounts for, so these are on a node that never lets them end.
    for wrapper in [
        &theirs.created,
        &waiting.created,
        &also.created,
        &yaml("metadata: {name: none, uid: none}"),
    ] {
        let slow = json!({"metadata": {"finalizers": ["example.com/keep"]}, "spec": {"nodeName": "absent"}});
        tenant.create(t.plain_pod(wrapper.name(), forged(wrapper)).set("", slow));
    }
    tenant
        .submit(t.queued(gang("own", 1, forged(&theirs.created))))
        .reaches("Running");
    assert_uncharged(&other);
}

#[test]
fn an_application_that_poses_as_an_item_neither_skips_the_line_nor_sheds_its_charge() {
    let (t, other) = with_other_team();
    let tenant = Tenant::editor(&t);
    let pose = |outer: &Value, item| {
        let owner =
            json!({"apiVersion": WRAPPER.api_version, "kind": "Wrapper", "controller": true})
                .set("name", outer.name())
                .set("uid", outer.uid());
        json!({"metadata": {"labels": member_of(outer, item), "ownerReferences": [owner]}})
    };
    tenant.create(t.queued(kubeflow_spark("pi")));
    let shut_out = tenant.submit(other.queued(wrapper("shut-out", [kubeflow_spark("pi")])));
    shut_out.waits("NamespaceNotAllowed", &[]);
    let driver = t.driver("pi-driver").pod;
    t.patch(
        POD,
        driver.name(),
        yaml("metadata: {annotations: {lab.muster.dev/stop-seconds: never}}"),
    );
    tenant
        .patch(KUBEFLOW_SPARK, "pi", pose(&shut_out.created, "pi"))
        .unwrap();
    assert_uncharged(&other);
    t.submit(gang("probe", 1, endless("7"))).reaches("Running");
    t.until_queue(|status| millis(status.at("usage.cpu")) >= 8000);

    let outer = tenant.submit(t.queued(wrapper("outer", [kubeflow_spark("inner")])));
    t.driver("inner-driver");
    let pods = t.record(POD);
    tenant.create(apache_spark("inner").set("", pose(&outer.created, "inner")));
    t.lab.wait("the namesake to be held or removed", || {
        match t.find(APACHE_SPARK, "inner") {
            Some(found) if found.text("status.wrapper.reason") != "WaitingForItems" => {
                Err(found["status"].to_string())
            }
            _ => Ok(()),
        }
    });
    t.catch_up();
    assert!(!pods.created_names().contains(&"inner-0-driver".to_owned()));
}
