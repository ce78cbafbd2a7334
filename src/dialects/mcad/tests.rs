use muster_api::testing::amounts;
use muster_api::{ItemState, Resources, Role, Time};
use muster_workload::item::ValidatedItems;
use muster_workload::lifecycle::{Observed, admit, list_items};
use muster_workload::testing::{job, pod_template, raw};

use super::*;
use crate::testing::{first_spec, validate_items};

fn object(spec: &str, status: &str) -> Raw {
    raw(&format!(
        "{{metadata: {{name: aw}}, spec: {}, status: {status}}}",
        spec.replace("JOB", &job(2, "cpu: 1"))
    ))
}

fn translate(spec: &str) -> (Translation, ValidatedItems) {
    let translation = first_spec(&Mcad::Ibm, &object(spec, "null")).unwrap();
    let validated = validate_items(&Mcad::Ibm, &translation).unwrap();
    (translation, validated)
}

fn one_item(fields: &str) -> (Translation, ValidatedItems) {
    translate(&format!("{{resources: {{GenericItems: [{{{fields}}}]}}}}"))
}

#[test]
fn completionstatus_matches_whole_types_that_are_true() {
    let end = |listed: &str, name: &str, status: &str| {
        let item = one_item(&format!(
            "generictemplate: JOB, completionstatus: '{listed}'"
        ))
        .1
        .items
        .remove(0);
        let object = json!({"status": {"conditions": [{"type": name, "status": status}]}});
        item.failure(&object)
            .map(|_| "failed")
            .or(item.completion(&object).map(|_| "complete"))
            .unwrap_or("open")
    };
    assert_eq!(end("complete", "Complete", "True"), "complete");
    assert_eq!(end("Complete, Failed", "Failed", "True"), "complete");
    assert_eq!(end("Complete", "Failed", "True"), "failed");
    assert_eq!(
        [
            end("Complete", "Incomplete", "True"),
            end("Complete", "Complete", "False"),
            end("Complete,", "Any", "True")
        ],
        ["open"; 3]
    );
    for untracked in ["", "None"] {
        assert_eq!(
            one_item(&format!(
                "generictemplate: JOB, completionstatus: '{untracked}'"
            ))
            .1
            .items[0]
                .role,
            Role::Hold
        );
    }
}

#[test]
fn the_larger_of_the_declaration_and_the_template_is_booked_and_a_difference_is_told() {
    let cases = [
        ("[]", "cpu: 2", 0),
        (
            "[{replicas: 2, requests: {cpu: 0}, limits: {cpu: 1}}]",
            "cpu: 2",
            0,
        ),
        ("[{replicas: 1, requests: {cpu: 2}}]", "cpu: 2", 0),
        ("[{replicas: 1, requests: {cpu: 1}}]", "cpu: 2", 1),
        (
            "[{replicas: 2, requests: {cpu: 500m, memory: 1Gi}}]",
            "{cpu: 2, memory: 2Gi}",
            1,
        ),
        ("[{replicas: 5, requests: {cpu: 1}}]", "cpu: 5", 1),
    ];
    for (declared, booked, warnings) in cases {
        let (translation, validated) = one_item(&format!(
            "generictemplate: JOB, custompodresources: {declared}"
        ));
        let sizes = validated.groups().map(|group| {
            let mut each = group.template_request();
            each.raise_to(&group.min_resource);
            each.times(group.min_member)
        });
        assert_eq!(sizes.sum::<Resources>(), amounts(booked), "{declared}");
        assert_eq!(
            translation.warnings.len() + validated.warnings.len(),
            warnings,
            "{declared}"
        );
    }
}

#[test]
fn a_legacy_pod_item_is_one_pod_for_each_replica() {
    let template = format!(
        "{{metadata: {{name: p}}, template: {}}}",
        pod_template("cpu: 1")
    );
    let (_, validated) = translate(&format!(
        "{{resources: {{Items: [{{type: Pod, replicas: 2, template: {template}}}]}}}}"
    ));
    assert_eq!(
        Vec::from_iter(validated.items.iter().map(|item| item.name.as_str())),
        ["pod-p-0", "pod-p-1"]
    );
    let endless = format!(
        "{{resources: {{Items: [{{type: Pod, replicas: 2000000000, template: {template}}}]}}}}"
    );
    assert!(
        first_spec(&Mcad::Ibm, &object(&endless, "null"))
            .unwrap_err()
            .to_string()
            .contains("limit of 256")
    );
}

#[test]
fn the_allowance_grows_with_each_requeuing_up_to_its_cap() {
    let seconds = |requeuing: &str| {
        [0, 1, 2].map(|retries| {
            allowance(&muster_api::testing::yaml(requeuing), retries).as_millis() / 1000
        })
    };
    assert_eq!(seconds("{}"), [300, 600, 1200]);
    assert_eq!(
        seconds("{timeInSeconds: 10, growthType: linear}"),
        [10, 20, 30]
    );
    assert_eq!(seconds("{timeInSeconds: 10, growthType: none}"), [10; 3]);
    assert_eq!(
        seconds("{timeInSeconds: 10, initialTimeInSeconds: 4, maxTimeInSeconds: 9}"),
        [4, 8, 9]
    );
}

#[test]
fn every_state_has_a_status_that_reports_the_same_again() {
    let spec = "{priority: 5, resources: {GenericItems: [{generictemplate: JOB, completionstatus: Complete}]}}";
    let (translation, validated) = translate(spec);
    let mut record = WrapperStatus::default();
    list_items(&mut record, &validated, |_, _| Default::default());
    admit(&mut record, &validated, Time::default());
    record.items[0].state = ItemState::Running;
    let states = [
        (State::Pending, "Pending", false),
        (State::Starting, "Running", true),
        (State::RunningHoldCompletion, "RunningHoldCompletion", true),
        (State::Requeuing, "Pending", false),
        (State::Running, "Running", true),
        (State::Completed, "Completed", false),
    ];
    let mut status = Value::Null;
    for (state, shown, canrun) in states {
        record.state = state;
        let report = |earlier: &Value| {
            let object = &object(spec, &earlier.to_string());
            Mcad::Ibm.status(&Report {
                object,
                spec: &translation.spec,
                record: &record,
                observed: &Observed::default(),
                now: Time::default(),
            })
        };
        status = report(&status);
        assert_eq!(
            (&status["state"], status.get("canrun")),
            (&json!(shown), canrun.then_some(&json!(true)))
        );
        assert_eq!(report(&status), status);
    }
}

const SECOND: Mcad = Mcad::Codeflare(Version::Mcad2);

#[test]
fn each_version_has_its_own_defaults_and_reports_the_others_fields_as_ignored() {
    let meant = |dialect: Mcad, scheduling: &str| {
        let spec = format!(
            "{{priorityslope: 500m, schedulingSpec: {scheduling}, resources: {{GenericItems: []}}}}"
        );
        let Translation { spec, warnings, .. } =
            first_spec(&dialect, &object(&spec, "null")).unwrap();
        let spans = [
            spec.timeouts.start,
            spec.restart.backoff.initial,
            spec.timeouts.teardown,
            spec.timeouts.total,
        ];
        let seconds = spans.map(|span| span.map_or(-1, |span| span.as_millis() / 1000));
        (
            spec.priority_slope,
            spec.min_available.unwrap(),
            seconds,
            warnings.len(),
        )
    };
    let first = Mcad::Codeflare(Version::Mcad1);
    assert_eq!(meant(first, "{}"), (0.5, 0, [-1, 20, -1, -1], 0));
    assert_eq!(meant(SECOND, "{}"), (0.0, 1, [270, 90, 570, -1], 1));
    assert_eq!(
        meant(SECOND, "{minAvailable: -1}"),
        (0.0, 0, [-1, 90, 570, -1], 1)
    );
    let all = "{minAvailable: 2, dispatchDuration: {limit: 9}, requeuing: {timeInSeconds: 5, initialTimeInSeconds: 6, \
               pauseTimeInSeconds: 7, forceDeletionTimeInSeconds: -1}}";
    assert_eq!(meant(first, all), (0.5, 2, [6, 20, -1, 9], 2));
    assert_eq!(meant(SECOND, all), (0.0, 2, [5, 7, 0, -1], 3));
    let steep = object("{priorityslope: steep, resources: {}}", "null");
    assert!(
        first_spec(&first, &steep)
            .unwrap_err()
            .to_string()
            .contains("priorityslope \"steep\"")
    );
}

#[test]
fn the_second_status_keeps_twenty_transitions_and_reports_the_same_again_later() {
    let spec = "{resources: {GenericItems: [{generictemplate: JOB}]}}";
    let meant = first_spec(&SECOND, &object(spec, "null")).unwrap().spec;
    let (mut status, observed) = (Value::Null, &Observed::default());
    for state in [State::Running, State::Requeuing].repeat(12) {
        let record = &WrapperStatus {
            state,
            attempt: 1,
            ..WrapperStatus::default()
        };
        let report = |earlier: &Value, now| {
            SECOND.status(&Report {
                object: &object(spec, &earlier.to_string()),
                spec: &meant,
                record,
                observed,
                now,
            })
        };
        status = report(&status, Time::default());
        assert_eq!(report(&status, Time::default() + PAUSE), status);
    }
    assert_eq!(
        (
            &status["transitionCount"],
            status["transitions"].as_array().unwrap().len()
        ),
        (&json!(61), 20)
    );
    assert_eq!(status["conditions"][0]["reason"], "Requeued");
}

#[test]
fn an_objects_labels_replace_its_pod_templates_unless_the_selector_needs_those() {
    let labels = |selected: &str| {
        let spec = "{containers: [{name: c}]}";
        let pods = format!(
            "{{metadata: {{labels: {{app: pod, own: kept, resourceName: x}}}}, spec: {spec}}}"
        );
        let deployment = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, labels: {{app: object}}}}, \
             spec: {{selector: {{matchLabels: {{app: {selected}}}}}, template: {pods}}}}}"
        );
        let item = one_item(&format!("generictemplate: {deployment}"))
            .0
            .spec
            .items
            .remove(0);
        item.template.unwrap().tree().unwrap()["spec"]["template"]["metadata"]["labels"].take()
    };
    let expected = json!({"app": "object", "own": "kept", "resourceName": "web", "appwrapper.mcad.ibm.com": "aw"});
    assert_eq!(labels("object"), expected);
    assert_eq!(labels("pod")["app"], "pod");
}
