//! Makes the same calls to the in-memory API server and to a real one, and compares the answers and what a watch shows.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::StreamExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use muster_api::{QueueSpec, labels, queue_definition};
use muster_engine::{Collection, Event, Reply, Request};
use muster_workload::view::Meta;
use serde_json::{Value, json};

use super::manifests::pod_spec;
use super::object::{list, text};
use super::server::Watch;
use super::store::Store;
use muster::internals::client;

/// The Job controller would take its own finalizer off a pod that has no Job.
const TRACKING: &str = "muster.dev/tracking";
const PODS: &str = "/api/v1/namespaces/default/pods";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const QUEUES: &str = "/apis/muster.dev/v1alpha1/queues";

/// What the simulation models of an object. A real server adds defaults, and has its own UIDs, versions and times.
fn essence(object: &Value) -> String {
    let (meta, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
    let deletion = (
        !meta["deletionTimestamp"].is_null(),
        &meta["deletionGracePeriodSeconds"],
    );
    let of_spec = ["schedulingGates", "nodeSelector", "nodeName", "weight"].map(|key| &spec[key]);
    let of_status = ["phase", "nominatedNodeName", "running"].map(|key| &status[key]);
    // The pods and Queues of a real server have a generation too, which the engine does not test.
    let of_job = (object["kind"] == "Job").then(|| {
        let conditions = list(&status["conditions"]).iter();
        json!([
            meta["generation"],
            spec["suspend"],
            spec["template"]["spec"]["schedulingGates"],
            status["startTime"],
            Value::from_iter(conditions.map(|it| json!([it["type"], it["status"]])))
        ])
    });
    json!([
        of_job,
        meta["name"],
        meta["labels"],
        list(&meta["finalizers"]),
        deletion,
        of_spec,
        of_status
    ])
    .to_string()
}

/// One server's side of the comparison.
struct Script<Send> {
    send: Send,
    /// By name: the latest version that a reply has shown.
    known: BTreeMap<String, Meta>,
    lines: Vec<String>,
}

impl<Send: FnMut(Request) -> Reply> Script<Send> {
    fn call(&mut self, what: &str, request: Request) {
        let is_deletion = request.method == http::Method::DELETE;
        let reply = (self.send)(request);
        // The engine reads nothing in the reply to a deletion, and takes every 2xx alike.
        let result = reply.object().filter(|_| !is_deletion).map(|object| {
            let earlier = self
                .known
                .insert(object.meta.name.to_string(), object.meta.clone());
            let is_new = earlier
                .is_none_or(|earlier| earlier.resource_version != object.meta.resource_version);
            format!(
                "{}, a new version: {is_new}",
                essence(&object.read().unwrap())
            )
        });
        self.lines.push(format!(
            "{what}: {:?} {}",
            reply.code(),
            result.unwrap_or_default()
        ));
    }

    fn uid(&self, name: &str) -> String {
        self.known[name].uid.to_string()
    }

    fn unguard(&mut self, what: &str, path: &str, uid: &str) {
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "test", "path": "/metadata/finalizers/0", "value": labels::FINALIZER},
            {"op": "remove", "path": "/metadata/finalizers/0"},
        ]);
        self.call(what, Request::json_patch(path, &operations));
    }

    fn statuses(&mut self) {
        let queue = json!({"apiVersion": "muster.dev/v1alpha1", "kind": "Queue", "metadata": {"name": "root.a"},
            "spec": {"weight": 2}, "status": {"running": 9}});
        let path = format!("{QUEUES}/root.a");
        self.call("dry run", Request::create(QUEUES, &queue, true));
        self.call("read after a dry run", Request::get(path.clone()));
        self.call(
            "create with a status",
            Request::create(QUEUES, &queue, false),
        );
        self.call("create again", Request::create(QUEUES, &queue, false));
        self.call(
            "dry run of what exists",
            Request::create(QUEUES, &queue, true),
        );
        let status = |meta: &Meta, running: u32| {
            Request::status(&QueueSpec::NAMES, meta, json!({"running": running}))
        };
        let first = self.known["root.a"].clone();
        self.call("status", status(&first, 1));
        self.call("status over an old version", status(&first, 2));
        let mut meta = self.known["root.a"].clone();
        self.call("the same status", status(&meta, 1));
        let report = |meta: &Meta| {
            let patch = json!({"metadata": {"resourceVersion": meta.resource_version}, "spec": {"weight": 3}, "status": {"running": 3}});
            Request::merge_patch(&format!("{path}/status"), &patch)
        };
        self.call("merge patch over an old version", report(&first));
        self.call("merge patch of status", report(&meta));
        self.call(
            "strategic patch of a custom resource",
            Request::patch(&path, &first.uid, json!({})),
        );
        meta = self.known["root.a"].clone();
        meta.uid = "other".into();
        self.call("status of another UID", status(&meta, 4));
        self.call(
            "delete an old version",
            Request::delete_unchanged(path.clone(), &first),
        );
        self.call(
            "delete",
            Request::delete_unchanged(path.clone(), &self.known["root.a"]),
        );
        self.call("status of what is gone", status(&first, 5));
        self.call(
            "delete what is gone",
            Request::delete(path, &first.uid, None),
        );
    }

    fn create_pod(&mut self, name: &str, finalizers: &[&str], more: Value) -> (String, String) {
        let metadata =
            json!({"name": name, "finalizers": finalizers, "labels": {labels::WRAPPER_UID: "w"}});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec("work", 1)});
        // No scheduler of this name runs, and no node exists, so nothing else writes to these pods.
        pod["spec"]["schedulerName"] = "none".into();
        json_patch::merge(&mut pod["spec"], &more);
        self.call(
            &format!("create {name}"),
            Request::create(PODS, &pod, false),
        );
        (format!("{PODS}/{name}"), self.uid(name))
    }

    fn gates(&mut self) {
        let (path, uid) = self.create_pod(
            "gated",
            &[TRACKING],
            json!({"schedulingGates": [{"name": labels::GATE}]}),
        );
        let version = self.known["gated"].resource_version.clone();
        let join = json!({"metadata": {"resourceVersion": version, "labels": {"a": "b"}}});
        self.call("join", Request::patch(&path, &uid, join.clone()));
        self.call(
            "join over an old version",
            Request::patch(&path, &uid, join),
        );
        let nomination = json!({"status": {"nominatedNodeName": "n"}});
        self.call(
            "nominate",
            Request::patch(&format!("{path}/status"), &uid, nomination),
        );
        let ungate = |key: &str| json!({"spec": {"schedulingGates": [{"name": labels::GATE, "$patch": "delete"}], "nodeSelector": {key: "a"}}});
        self.call(
            "ungate another UID",
            Request::patch(&path, "other", ungate("zone")),
        );
        self.call("ungate", Request::patch(&path, &uid, ungate("zone")));
        self.call("ungate again", Request::patch(&path, &uid, ungate("zone")));
        self.call(
            "steer a pod that is past the gate",
            Request::patch(&path, &uid, ungate("rack")),
        );
        let untrack = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [TRACKING]}});
        self.call("untrack", Request::patch(&path, &uid, untrack));
        self.call(
            "delete another UID",
            Request::delete(path.clone(), "other", None),
        );
        self.call(
            "delete a pod without a node",
            Request::delete(path.clone(), &uid, None),
        );
        self.call("patch what is gone", Request::patch(&path, &uid, json!({})));
    }

    fn deletions(&mut self) {
        let (path, uid) = self.create_pod("bound", &[labels::FINALIZER], json!({"nodeName": "n"}));
        for (what, grace) in [
            ("graceful", None),
            ("repeated", None),
            ("shorter", Some(20)),
            ("forced", Some(0)),
        ] {
            self.call(
                &format!("{what} deletion"),
                Request::delete(path.clone(), &uid, grace),
            );
            self.call(
                &format!("read after a {what} deletion"),
                Request::get(path.clone()),
            );
        }
        self.unguard("unguard another UID", &path, "other");
        self.unguard("unguard", &path, &uid);
        self.call("read after the last finalizer", Request::get(path));

        let (path, uid) =
            self.create_pod("stopping", &[labels::FINALIZER], json!({"nodeName": "n"}));
        self.call("delete", Request::delete(path.clone(), &uid, None));
        self.unguard("unguard within the grace period", &path, &uid);
        self.unguard("unguard again", &path, &uid);
        self.call("force", Request::delete(path.clone(), &uid, Some(0)));
        self.call("read after force", Request::get(path));

        let (path, uid) = self.create_pod("ended", &[], json!({"nodeName": "n"}));
        self.call(
            "end",
            Request::patch(
                &format!("{path}/status"),
                &uid,
                json!({"status": {"phase": "Succeeded"}}),
            ),
        );
        self.call(
            "delete a pod that has ended",
            Request::delete(path.clone(), &uid, None),
        );
        self.call("read it", Request::get(path));
    }

    fn edit_job(&mut self, what: &str, tests: (&str, u32), operations: &[Value]) {
        let tests = [
            json!({"op": "test", "path": "/metadata/uid", "value": tests.0}),
            json!({"op": "test", "path": "/metadata/generation", "value": tests.1}),
        ];
        let is_status = text(&operations[0]["path"]).starts_with("/status");
        let path = format!("{JOBS}/train{}", if is_status { "/status" } else { "" });
        let operations = Value::from([&tests, operations].concat());
        self.call(what, Request::json_patch(&path, &operations));
    }

    fn jobs(&mut self) {
        // The Job controller leaves a Job with another manager alone.
        let spec = json!({"managedBy": "example.com/none", "suspend": false, "template": {"spec": pod_spec("work", 1)}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "labels": {"a": "b"}}, "spec": spec});
        self.call("create a Job", Request::create(JOBS, &job, false));
        let (path, uid) = (format!("{JOBS}/train"), &self.uid("train"));
        let report = |status: Value| {
            Request::patch(&format!("{path}/status"), uid, json!({"status": status}))
        };
        let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let [suspend, resume] = [true, false].map(|flag| [add("/spec/suspend", flag.into())]);
        let gates = json!([{"name": labels::GATE}]);
        let gate = [
            add("/spec/template/spec/schedulingGates", gates),
            resume[0].clone(),
        ];
        let clear = [json!({"op": "remove", "path": "/status/startTime"})];

        self.edit_job("gate a Job that is not suspended", (uid, 1), &gate);
        self.call(
            "start",
            report(json!({"startTime": "2026-01-01T00:00:00Z"})),
        );
        self.edit_job("clear a running Job's start time", (uid, 1), &clear);
        self.edit_job("suspend another UID", ("other", 1), &suspend);
        self.edit_job("suspend", (uid, 1), &suspend);
        self.edit_job("resume an old generation", (uid, 1), &resume);
        self.edit_job("gate a Job that has a start time", (uid, 2), &gate);
        self.edit_job("clear the start time", (uid, 2), &clear);
        self.edit_job("clear it again", (uid, 2), &clear);
        for (name, status) in [
            ("Suspended", "True"),
            (labels::ADMITTED, "False"),
            (labels::ADMITTED, "True"),
        ] {
            let conditions = json!([{"type": name, "status": status}]);
            self.call("set a condition", report(json!({"conditions": conditions})));
        }
        let label = json!({"metadata": {"labels": {labels::QUEUE: "a"}}});
        self.call("relabel", Request::patch(&path, uid, label));
        self.edit_job("gate and resume", (uid, 2), &gate);
        self.edit_job("gate and resume again", (uid, 2), &gate);
        self.edit_job("resume what runs", (uid, 3), &resume);
    }

    /// These are what the watch sees.
    fn labels(&mut self) {
        for name in ["watched", "last"] {
            let metadata = json!({"name": name, "finalizers": [labels::FINALIZER]});
            self.call(
                "create",
                Request::create(
                    MAPS,
                    &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
                    false,
                ),
            );
        }
        let path = format!("{MAPS}/watched");
        let label =
            |value: Value| json!({"metadata": {"labels": {labels::WRAPPER_UID: value, "a": "b"}}});
        for value in [json!("w"), Value::Null, json!("v")] {
            self.call(
                "label",
                Request::patch(&path, &self.uid("watched"), label(value)),
            );
        }
        self.call(
            "delete what has a finalizer",
            Request::delete(path.clone(), &self.uid("watched"), None),
        );
        self.unguard("unguard", &path, &self.uid("watched"));
        self.call(
            "label",
            Request::patch(
                &format!("{MAPS}/last"),
                &self.uid("last"),
                label(json!("w")),
            ),
        );
    }
}

fn answers(send: impl FnMut(Request) -> Reply) -> Vec<String> {
    let mut script = Script {
        send,
        known: BTreeMap::new(),
        lines: Vec::new(),
    };
    script.statuses();
    script.gates();
    script.deletions();
    script.jobs();
    script.labels();
    script.lines
}

fn words(event: Event) -> String {
    match event {
        Event::Applied(raw) => format!("applied {}", essence(&raw.read().unwrap())),
        Event::Deleted(raw) => format!("deleted {}", essence(&raw.read().unwrap())),
        other => format!("{other:?}"),
    }
}

#[test]
fn the_server_in_memory_answers_as_a_real_one_does() {
    let collection = Collection {
        label: Some(labels::WRAPPER_UID),
        ..Collection::all("v1", "configmaps")
    };
    let (mut store, mut watch) = (Store::default(), Watch::new(collection.clone()));
    let mut shown = Vec::from_iter(std::iter::from_fn(|| watch.next(&store)).map(words));
    let answered = answers(|request| store.serve(&request));
    shown.extend(std::iter::from_fn(|| watch.next(&store)).map(words));

    let mut serve = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/cluster"));
    let mut cluster = serve
        .arg("serve")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(cluster.stdout.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let paths: Value = serde_json::from_str(&line).unwrap();
    let (runtime, file) = (
        client::runtime().unwrap(),
        Kubeconfig::read_from(text(&paths["kubeconfig"])).unwrap(),
    );
    let _entered = runtime.enter();
    let config = runtime.block_on(kube::Config::from_custom_kubeconfig(
        file,
        &KubeConfigOptions::default(),
    ));
    let client = client::client_of(config.unwrap()).unwrap();
    let send = |request| runtime.block_on(client::send(&client, request));
    send(Request::create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &queue_definition(),
        false,
    ));
    let mut wait = Command::new(text(&paths["kubectl"]));
    assert!(
        wait.args([
            "wait",
            "--for=condition=Established",
            "crd/queues.muster.dev"
        ])
        .output()
        .unwrap()
        .status
        .success()
    );

    let mut events = Box::pin(client::events(client.clone(), &collection, ""));
    let mut next = || {
        words(
            runtime
                .block_on(tokio::time::timeout(Duration::from_secs(60), events.next()))
                .unwrap()
                .unwrap(),
        )
    };
    let mut really_shown = vec![next(), next()];
    let really_answered = answers(send);
    while !really_shown.last().unwrap().contains("last") {
        really_shown.push(next());
    }
    drop(cluster.stdin.take());
    cluster.wait().unwrap();

    let differences = Vec::from_iter(
        answered
            .iter()
            .zip(&really_answered)
            .filter(|(ours, theirs)| ours != theirs),
    );
    assert!(
        differences.is_empty(),
        "in memory, and real: {differences:#?}"
    );
    assert_eq!(shown, really_shown);
    println!(
        "{} answers and {} events are the same",
        answered.len(),
        shown.len()
    );
}
