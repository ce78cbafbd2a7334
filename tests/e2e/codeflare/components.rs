//! Creating components, and their success.

use super::*;

#[test]
fn components_of_every_built_in_kind_come_up_labelled_and_stay_running() {
    let t = scenario();
    let set = deployment("set", 2, endless("1")).set("kind", "StatefulSet");
    let unnamed = pod("", endless("1")).set("metadata.generateName", "made-");
    let components = [
        pod("one", endless("1")),
        unnamed,
        deployment("web", 2, endless("1")),
        set,
        job("work", 2, endless("1")),
    ];
    let aw = t.submit(codeflare(
        "all",
        components.into_iter().chain([service("door", "web")]),
    ));
    let status = aw.in_phase("Running", READY)["status"].take();
    t.until_pods(8, |pod| is_running(pod) && pod.label(LABEL) == "all");
    t.until_usage("{cpu: 8, pods: 8}");

    let components = status.list("componentStatus");
    let kinds = Vec::from_iter(components.iter().map(|component| component.text("kind")));
    assert_eq!(
        kinds,
        ["Pod", "Pod", "Deployment", "StatefulSet", "Job", "Service"]
    );
    assert!(
        components
            .iter()
            .all(|component| component.holds("ResourcesDeployed"))
    );
    assert!(
        t.get(POD, components[1].text("name"))
            .name()
            .starts_with("made-")
    );
    assert_eq!(
        components[2]["podSets"],
        yaml("[{path: template.spec.template, replicas: 2}]")
    );
    let door = t.get(SERVICE, "door");
    assert_eq!(
        (
            door.label(LABEL),
            door.text("metadata.ownerReferences.0.uid")
        ),
        ("all", aw.created.uid())
    );
    let table = t.kubectl(&["get", "aw", "--no-headers"], "").unwrap();
    assert_eq!(
        Vec::from_iter(table.split_whitespace().take(5)),
        ["all", "Running", "True", "True", "False"]
    );
}

#[test]
fn a_job_beside_a_deployment_succeeds_after_its_last_wave_and_stays_for_the_success_ttl() {
    let t = scenario();
    let waves = job("work", 1, endless("1")).set("spec.completions", 2);
    let aw = t.submit(codeflare("aw", [waves, deployment("web", 1, endless("1"))]));
    aw.in_phase("Running", READY);
    t.finish("job-0", 1);
    t.running_pods("job-0", 1);
    t.catch_up();
    assert_eq!(aw.get().text("status.phase"), "Running");
    t.finish("job-0", 1);
    aw.in_phase(
        "Succeeded",
        &["QuotaReserved=False/Succeeded", "ResourcesDeployed=True"],
    );
    t.until_gone(DEPLOYMENT, "web");
    t.get(JOB, "work");

    t.patch(
        CODEFLARE,
        "aw",
        tolerating("successTTLDuration=1s", json!({})),
    );
    aw.in_phase("Succeeded", &["ResourcesDeployed=False/Succeeded"]);
    assert_eq!(t.find(JOB, "work"), None);
}

#[test]
fn a_kind_with_no_known_end_succeeds_with_its_declared_pods() {
    let t = scenario();
    let aw = t.submit(codeflare("aw", [report("custom", 2, endless("1"))]));
    let pods = ["a", "b"].map(|name| make_pod(&t, "custom", name));
    assert_eq!(pods[0].label(LABEL), "aw");
    aw.in_phase("Running", READY);
    pods.iter().for_each(|pod| t.end_pod(pod, 0));
    aw.in_phase("Succeeded", &[]);
}

#[test]
fn one_that_another_controller_manages_is_left_alone() {
    let t = scenario();
    let managed = |name, manager| {
        codeflare(name, [job(name, 1, instant("1"))]).set("spec.managedBy", manager)
    };
    let theirs = t.submit(managed("theirs", "kueue.x-k8s.io/multikueue"));
    t.submit(managed(
        "ours",
        "workload.codeflare.dev/appwrapper-controller",
    ))
    .in_phase("Succeeded", &[]);
    assert_eq!(theirs.get(), theirs.created);
    let copied = t.patch(
        CODEFLARE,
        "theirs/status",
        yaml("status: {phase: Resuming}"),
    );
    t.catch_up();
    assert_eq!((theirs.get(), t.find(JOB, "theirs")), (copied, None));
}
