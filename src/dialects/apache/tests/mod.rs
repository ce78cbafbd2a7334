mod attachments;
mod history;
mod play;
mod submission;
mod tolerations;

use muster_api::ItemSpec;
use muster_api::testing::yaml;

use super::*;
use crate::error::SpecError;
use crate::testing::{first_spec, validate_items};

/// A small application, with this YAML merged into its spec.
fn manifest(fields: &str) -> Value {
    let mut spec: Value = yaml(
        "{runtimeVersions: {sparkVersion: 4.0.1}, mainClass: org.example.Main, jars: 'local:///app.jar', \
         sparkConf: {spark.kubernetes.container.image: 'spark:{{SPARK_VERSION}}'}}",
    );
    merge(&mut spec, yaml(&format!("{{{fields}}}")));
    json!({"metadata": {"name": "train", "creationTimestamp": "1970-01-01T00:00:01Z"}, "spec": spec})
}

fn merge(place: &mut Value, value: Value) {
    match value {
        Value::Object(fields) if place.is_object() => fields
            .into_iter()
            .for_each(|(k, v)| merge(&mut place[k], v)),
        value => *place = value,
    }
}

fn read(manifest: &Value) -> Raw {
    serde_json::from_str(&manifest.to_string()).unwrap()
}

fn try_translate(fields: &str) -> Result<Translation, SpecError> {
    let translation = first_spec(&Apache::default(), &read(&manifest(fields)))?;
    validate_items(&Apache::default(), &translation).map(|_| translation)
}

#[track_caller]
fn translate(fields: &str) -> Translation {
    try_translate(fields).unwrap()
}

#[track_caller]
fn item<'a>(translation: &'a Translation, name: &str) -> &'a ItemSpec {
    translation
        .spec
        .items
        .iter()
        .find(|item| item.name == name)
        .unwrap()
}

#[track_caller]
fn object(translation: &Translation, name: &str) -> Value {
    item(translation, name)
        .template
        .as_ref()
        .unwrap()
        .tree()
        .unwrap()
}

/// The fields that the warnings name.
#[track_caller]
fn warned(fields: &str) -> Vec<String> {
    translate(fields)
        .warnings
        .iter()
        .map(|warning| warning.split(": ").next().unwrap().to_owned())
        .collect()
}

/// The field that the refusal names.
#[track_caller]
fn refused(fields: &str) -> String {
    try_translate(fields)
        .err()
        .unwrap()
        .to_string()
        .split(": ")
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn only_what_makes_the_items_changes_the_revision() {
    let revision = |fields| Apache::default().revision(&read(&manifest(fields)));
    assert_eq!(
        revision(""),
        revision("suspend: true, applicationTolerations: {ttlAfterStopMillis: 5}")
    );
    assert_ne!(revision(""), revision("driverArgs: [a]"));
}

#[test]
fn an_application_that_another_operator_has_begun_gets_no_record() {
    let record = |state: &str| {
        let mut object = manifest("");
        object["status"] = json!({"currentState": {"currentStateSummary": state}});
        Apache::default().record(&read(&object))
    };
    assert_eq!(
        (record("Submitted"), record("ScheduledToRestart")),
        (Ok(None), Ok(None))
    );
    for state in ["DriverRequested", "RunningHealthy", "ResourceReleased"] {
        assert!(record(state).is_err(), "{state}");
    }
}
