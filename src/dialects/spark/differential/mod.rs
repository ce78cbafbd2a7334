//! Gives the same settings to the real `spark-submit` and to this module, and compares all that each creates. Spark's
//! own executor builder then runs on both results, which checks the properties, the template and the predicted shape.
//!
//! The differences that may remain are the last table of `docs/reference/spark-submission.md`, and no others.

mod cases;
mod compare;
mod mock_api;
mod real;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::compare::{Difference, differences};
use self::real::Spark;
use super::pod::elements;
use super::{Application, Submission};

const VERSIONS: [&str; 4] = ["3.5.7", "4.0.1", "4.1.1", "4.2.0"];

#[test]
#[ignore = "installs four releases of Spark, and runs them for a minute"]
fn muster_creates_what_spark_submit_creates_but_for_the_listed_differences() {
    let releases = Spark::install(&VERSIONS);
    let found: Vec<Difference> = std::thread::scope(|scope| {
        let halves = releases
            .chunks(2)
            .map(|half| scope.spawn(|| half.iter().flat_map(run_cases).collect::<Vec<_>>()));
        halves
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|half| half.join().unwrap())
            .collect()
    });
    let listed = compare::listed();
    let unlisted = found
        .iter()
        .filter(|difference| !listed.iter().any(|row| row.covers(difference)));
    let vanished = listed
        .iter()
        .filter(|row| !found.iter().any(|difference| row.covers(difference)));
    let faults: BTreeSet<_> = unlisted
        .map(|each| format!("unlisted: {each}"))
        .chain(vanished.map(|row| format!("vanished: {row:?}")))
        .collect();
    assert!(faults.is_empty(), "\n{}", Vec::from_iter(faults).join("\n"));
}

fn run_cases(spark: &Spark) -> Vec<Difference> {
    let mut runs = Vec::new();
    for (name, mut app) in cases::of(&spark.version) {
        let theirs = by_purpose(spark.submit(&mut app));
        take_the_random_choices(&mut app, &theirs);
        let submission = app
            .submit()
            .unwrap_or_else(|problem| panic!("{name}: {problem}"));
        runs.push((name, theirs, objects(&submission), submission));
    }
    let read =
        spark.read_as_the_driver(runs.iter().flat_map(|(_, theirs, ours, _)| [theirs, ours]));
    let mut found = Vec::new();
    for ((name, mut theirs, mut ours, submission), read) in runs.into_iter().zip(read.chunks(2)) {
        for (objects, read) in [&mut theirs, &mut ours].into_iter().zip(read) {
            // Both files are compared by what Spark makes of them.
            objects["conf"]["data"]["spark.properties"].take();
            objects["template"]["data"].take();
            objects["properties"] = read["properties"].clone();
            objects["executor"] = read["executor"].clone();
        }
        if let Some(executors) = &submission.executors {
            theirs["booked"] =
                json!({"pod": shape_of(&read[1]["executor"]), "initial": read[1]["initial"]});
            ours["booked"] =
                json!({"pod": shape_of(&executors.shape), "initial": executors.scale.initial});
        }
        found.extend(differences(
            &format!("{name} on {}", spark.version),
            &theirs,
            &ours,
        ));
    }
    found
}

fn by_purpose(objects: Vec<Value>) -> Value {
    let mut sorted = json!({});
    for object in objects {
        let name = object["metadata"]["name"].as_str().unwrap();
        let purpose = match object["kind"].as_str().unwrap() {
            "Pod" => "driver",
            "Service" => "service",
            "PersistentVolumeClaim" => "claim",
            "NetworkPolicy" => "policy",
            "ConfigMap" if name.ends_with("-hadoop-config") => "hadoop",
            "ConfigMap" if name.ends_with("-podspec-conf-map") => "template",
            "ConfigMap" => "conf",
            other => other,
        };
        assert!(sorted[purpose].is_null(), "two objects are the {purpose}");
        sorted[purpose] = object.clone();
    }
    sorted
}

fn objects(submission: &Submission) -> Value {
    let templates = submission
        .clone()
        .into_items()
        .into_iter()
        .filter_map(|item| item.template);
    by_purpose(templates.map(|template| template.tree().unwrap()).collect())
}

/// What `spark-submit` draws at random, a dialect chooses.
fn take_the_random_choices(app: &mut Application, theirs: &Value) {
    let name = |purpose: &str| {
        theirs[purpose]["metadata"]["name"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    app.id = theirs["driver"]["metadata"]["labels"]["spark-app-selector"]
        .as_str()
        .unwrap()
        .to_owned();
    app.names = super::Names::with_prefix(name("service").strip_suffix("-driver-svc").unwrap());
    app.names.conf_map = name("conf");
    let properties =
        super::properties::read(theirs["conf"]["data"]["spark.properties"].as_str().unwrap())
            .unwrap();
    app.submit_time = properties["spark.app.submitTime"].parse().unwrap();
}

/// An executor without what has no bearing on its size or its place.
fn shape_of(executor: &Value) -> Value {
    let is_kept = |volume: &&Value| {
        volume["name"] != "spark-conf-volume-exec" && volume["name"] != "hadoop-properties"
    };
    let mut spec = executor["spec"].clone();
    spec["volumes"] = elements(&spec["volumes"])
        .iter()
        .filter(is_kept)
        .cloned()
        .collect();
    for field in ["hostname", "terminationGracePeriodSeconds"] {
        spec[field].take();
    }
    let container = spec["containers"]
        .as_array_mut()
        .unwrap()
        .last_mut()
        .unwrap();
    container["volumeMounts"] = elements(&container["volumeMounts"])
        .iter()
        .filter(is_kept)
        .cloned()
        .collect();
    for field in ["args", "env", "resizePolicy"] {
        container[field].take();
    }
    json!({"labels": executor["metadata"]["labels"], "annotations": executor["metadata"]["annotations"], "spec": spec})
}
