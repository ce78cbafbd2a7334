//! Kinds of other operators, whose CRDs are installed while Muster runs. The tests play the operators.

use std::sync::Mutex;

use super::*;

const JOB_SET: Kind = Kind::new("jobset.x-k8s.io/v1alpha2", "JobSet");

fn define(kind: Kind) {
    // Two tests that applied one new CRD at the same moment would both try to create it.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let crd = definition(kind).with("spec.versions.0.subresources", "status: {}");
    LAB.cluster.define(&crd);
}

fn owned(child: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "controller": true});
    child.set("metadata.ownerReferences", json!([reference]))
}

fn set_status(t: &Scenario, object: &Value, status: &str) {
    let path = format!("{}/status", object.name());
    t.patch(Kind::of(object), &path, json!({"status": yaml(status)}));
}

fn group_of(t: &Scenario, pod: &str) -> String {
    t.until(POD, pod, is_running)
        .label("muster.dev/task-group")
        .to_owned()
}

#[test]
fn a_job_set_is_one_gang_and_its_labelled_jobs_are_passed_through() {
    let (t, kind) = (limited(3), JOB_SET);
    define(kind);
    let entry = |name: &str, pods| json!({"name": name, "template": {"spec": job("", pods, endless("1"))["spec"]}});
    let later = entry("report", 1).with("dependsOn", "[{name: work, status: Complete}]");
    let set = t.queue_plain(
        suspended(object(kind, "set")).set("spec.replicatedJobs", json!([later, entry("work", 3)])),
    );
    set.says("False", "QueueMaxReached", &[]);
    t.set_queue("max: {cpu: 4}");
    let resumed = set.until(|set| set["spec"]["suspend"] == false);

    let spec = resumed.at("spec.replicatedJobs.1.template.spec").clone();
    let labels = json!({"jobset.sigs.k8s.io/replicatedjob-name": "work"});
    let child = object(JOB, "set-work-0").set("spec", spec.set("template.metadata.labels", labels));
    t.create(owned(t.queued(child), &resumed));
    let w = set.wrapper();
    w.reaches("Running");
    for pod in t.running_pods("jobset", 3) {
        assert_eq!(pod.label("muster.dev/task-group"), "work");
    }
    t.until_usage("{cpu: 4, pods: 4}");
    assert_eq!(t.list(WRAPPER).len(), 1);
    t.finish("jobset", 3);
    set_status(
        &t,
        &resumed,
        "conditions: [{type: Completed, status: 'True'}]",
    );
    w.reaches("Completed");
    t.until_usage("{}");
}

#[test]
fn a_training_job_is_suspended_by_its_run_policy_and_keeps_its_own_last_condition() {
    let (t, kind) = (limited(3), Kind::new("kubeflow.org/v1", "TFJob"));
    define(kind);
    let roles = json!({"PS": {"template": endless("1")}, "Worker": {"replicas": 2, "template": endless("1")}});
    let spec = json!({"runPolicy": {"suspend": true}, "tfReplicaSpecs": roles});
    let train = t.queue_plain(object(kind, "train").set("spec", spec));
    let resumed = train.until(|job| job["spec"]["runPolicy"]["suspend"] == false);
    set_status(
        &t,
        &resumed,
        "conditions: [{type: Running, status: 'True'}]",
    );
    for (name, role) in [("w0", "Worker"), ("w1", "Worker"), ("ps", "PS")] {
        let labels = json!({"training.kubeflow.org/replica-type": role.to_lowercase()});
        let template = resumed["spec"]["tfReplicaSpecs"][role]["template"].clone();
        t.create(owned(
            pod(name, template).set("metadata.labels", labels),
            &resumed,
        ));
        assert_eq!(group_of(&t, name), role.to_lowercase());
    }
    let w = train.wrapper();
    w.reaches("Running");
    w.set_spec("suspend: true");
    train.says("False", "Suspended", &[]);
    let held = train.until(|job| job["spec"]["runPolicy"]["suspend"] == true);
    assert_eq!(held.text("status.conditions.1.type"), "Running");
}

#[test]
fn a_ray_job_is_charged_for_its_cluster_until_that_is_gone() {
    let t = scenario();
    let [kind, cluster_kind] = ["RayJob", "RayCluster"].map(|name| Kind::new("ray.io/v1", name));
    [kind, cluster_kind].into_iter().for_each(define);
    let cluster = json!({"headGroupSpec": {"template": endless("1")}});
    let spec = json!({"submissionMode": "HTTPMode", "rayClusterSpec": cluster});
    let ray = t.queue_plain(object(kind, "ray").set("spec", spec));
    ray.says(
        "False",
        "InvalidSpec",
        &["cannot be suspended", "shutdownAfterJobFinishes"],
    );
    assert_eq!(ray.get()["spec"], ray.created["spec"]);

    ray.patch("spec: {shutdownAfterJobFinishes: true, suspend: true}");
    let resumed = ray.until(|job| job["spec"]["suspend"] == false);
    let cluster =
        object(cluster_kind, "ray-abc").set("spec", resumed["spec"]["rayClusterSpec"].clone());
    let cluster = t.create(owned(t.queued(cluster), &resumed));
    let head = cluster["spec"]["headGroupSpec"]["template"].clone();
    t.create(owned(pod("head", head), &cluster));
    assert_eq!(group_of(&t, "head"), "head");

    set_status(
        &t,
        &resumed,
        "{jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}",
    );
    let w = ray.wrapper();
    w.reaches("Completed");
    w.stays("Completed");
    assert!(is_running(&t.get(POD, "head")));
    t.until_usage("{cpu: 1, pods: 1}");
    t.delete(POD, "head");
    t.until_usage("{}");
    assert_eq!(t.list(WRAPPER).len(), 1);
}

#[test]
fn the_workers_that_a_leader_pod_owns_belong_to_their_leader_worker_set() {
    let (t, kind) = (
        limited(2),
        Kind::new("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    );
    define(kind);
    let template = gated(endless("1"));
    let templates = json!({"size": 3, "leaderTemplate": template, "workerTemplate": template});
    let set = t.queue_plain(object(kind, "serve").set("spec.leaderWorkerTemplate", templates));
    let stateful_set = |name: &str, replicas, index: &str, owner: &Value| {
        let labels = json!({"leaderworkerset.sigs.k8s.io/worker-index": index});
        let set = deployment(
            name,
            replicas,
            template.clone().set("metadata.labels", labels),
        );
        t.create(owned(
            set.set("kind", "StatefulSet")
                .set("spec.podManagementPolicy", "Parallel"),
            owner,
        ))
    };
    stateful_set("leaders", 1, "0", &set.created);
    stateful_set("workers", 2, "1", &t.until_exists(POD, "leaders-0"));
    set.says("False", "QueueMaxReached", &[]);
    t.until_pods(3, is_gated);
    t.set_queue("max: {cpu: 3}");
    assert_eq!(
        [group_of(&t, "leaders-0"), group_of(&t, "workers-1")],
        ["leader", "workers"]
    );
    set.wrapper().reaches("Running");
    assert_eq!(t.list(WRAPPER).len(), 1);
}

#[test]
fn a_train_job_is_booked_and_gated_by_the_job_set_that_its_operator_makes() {
    let (t, kind) = (
        limited(3),
        Kind::new("trainer.kubeflow.org/v1alpha1", "TrainJob"),
    );
    [kind, JOB_SET].into_iter().for_each(define);
    let train = t.queue_plain(suspended(object(kind, "train")));
    train.says("False", "GangIncomplete", &["JobSet"]);
    let nodes = json!([{"name": "node", "template": {"spec": job("", 2, endless("2"))["spec"]}}]);
    let set = suspended(object(JOB_SET, "train")).set("spec.replicatedJobs", nodes);
    t.create(owned(set, &train.created));
    train.says("False", "QueueMaxReached", &[]);

    t.set_queue("max: {cpu: 4}");
    let resumed = train.until(|job| job["spec"]["suspend"] == false);
    let set = t.get(JOB_SET, "train");
    assert!(is_gated(
        set.at("spec.replicatedJobs.0.template.spec.template")
    ));
    assert!(set.revision() < resumed.revision());
    t.until_usage("{cpu: 4, pods: 2}");
}

#[test]
fn a_train_job_that_is_an_item_is_booked_by_its_nodes_and_resumed_once_its_job_set_has_the_gate() {
    let (t, kind) = (
        limited(3),
        Kind::new("trainer.kubeflow.org/v1alpha1", "TrainJob"),
    );
    [kind, JOB_SET].into_iter().for_each(define);
    let trainer = "{numNodes: 2, resourcesPerNode: {requests: {cpu: 2}}}";
    let w = t.submit(wrapper(
        "work",
        [object(kind, "train").with("spec.trainer", trainer)],
    ));
    w.waits("QueueMaxReached", &[]);

    t.set_queue("max: {cpu: 4}");
    let train = t.until_exists(kind, "train");
    t.catch_up();
    assert_eq!(t.get(kind, "train")["spec"]["suspend"], true);
    let of_set = json!({"jobset.sigs.k8s.io/jobset-name": "train"});
    let nodes = job("", 2, endless("2").set("metadata.labels", of_set))["spec"].take();
    let set = object(JOB_SET, "train").set(
        "spec.replicatedJobs",
        json!([{"name": "node", "template": {"spec": nodes}}]),
    );
    t.create(owned(suspended(set), &train));
    t.until(kind, "train", |job| job["spec"]["suspend"] == false);

    let set = t.get(JOB_SET, "train");
    let spec = set.at("spec.replicatedJobs.0.template.spec");
    assert!(is_gated(&spec["template"]));
    t.create(owned(
        object(JOB, "train-node-0").set("spec", spec.clone()),
        &set,
    ));
    w.runs_attempt(1);
    t.running_pods("train", 2);
    t.until_usage("{cpu: 4, pods: 2}");
}
