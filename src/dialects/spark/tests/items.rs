use muster_api::testing::{amounts, yaml};
use muster_api::{OnMissing, Role, WrapperSpec};
use muster_workload::item::{
    AllowedKinds, Item, ItemError, Owner, Source, ValidatedItems, ValidationContext,
};
use serde_json::json;

use super::*;

pub fn validated(submission: Submission) -> Result<ValidatedItems, ItemError> {
    let owner = Owner {
        names: &WrapperSpec::NAMES,
        namespace: "team".into(),
        name: "pi".into(),
        uid: yaml("a"),
    };
    ValidatedItems::new(
        &submission.into_items(),
        &owner,
        &ValidationContext {
            allowed: &AllowedKinds::default(),
            own: &[],
            inner: &|_, _| None,
        },
    )
}

fn item(submission: Submission, name: &str) -> Item {
    validated(submission)
        .unwrap()
        .items
        .into_iter()
        .find(|item| item.name == name)
        .unwrap()
}

#[test]
fn what_a_stopping_driver_deletes_may_go_missing() {
    let volume = "K.driver.volumes.persistentVolumeClaim.data";
    let options = format!("{volume}.options.claimName OnDemand; {volume}.options.storageClass a");
    let submission = submit(&format!(
        "{volume}.mount.path /d; {volume}.options.sizeLimit 1Gi; {options}"
    ));
    let validated = validated(submission).unwrap();
    let items: Vec<_> = validated
        .items
        .iter()
        .map(|item| (item.name.as_str(), item.role, item.on_missing))
        .collect();
    let expected = [
        ("spark-conf", Role::Support, OnMissing::Recreate),
        ("executor-template", Role::Support, OnMissing::Recreate),
        ("driver-service", Role::Support, OnMissing::Ignore),
        ("driver-claim-0", Role::Support, OnMissing::Ignore),
        ("driver", Role::Task, OnMissing::Fail),
        ("executors", Role::Task, OnMissing::Fail),
    ];
    assert_eq!(items, expected);
    assert_eq!(validated.warnings, [""; 0]);
}

#[test]
fn the_spark_container_decides_while_a_sidecar_runs_on() {
    let template = yaml("{spec: {containers: [{name: main}, {name: sidecar, image: a}]}}");
    let driver = item(
        Application {
            driver_template: template,
            ..application("")
        }
        .submit()
        .unwrap(),
        "driver",
    );
    let ends = |phase: &str, container: &str, code: i32| {
        let ended = json!({"name": container, "state": {"terminated": {"exitCode": code}}});
        let pod = json!({"status": {"phase": phase, "containerStatuses": [ended]}});
        (
            driver.completion(&pod).is_some(),
            driver.failure(&pod).is_some(),
        )
    };
    assert_eq!(ends("Running", "main", 0), (true, false));
    assert_eq!(ends("Running", "main", 137), (false, true));
    assert_eq!(ends("Running", "sidecar", 1), (false, false));
    assert_eq!(ends("Failed", "init", 1), (false, true));
}

#[test]
fn the_executors_are_booked_with_their_sidecars_and_devices() {
    let mut app = application(
        "spark.executor.resource.gpu.amount 2; spark.executor.resource.gpu.vendor nvidia.com; K.node.selector.zone a
         spark.dynamicAllocation.enabled true; spark.dynamicAllocation.maxExecutors 10",
    );
    app.executor_template =
        yaml("{spec: {containers: [{}, {name: b, resources: {requests: {cpu: 100m}}}]}}");
    let [group] = &item(app.submit().unwrap(), "executors").groups[..] else {
        panic!("not one group")
    };
    assert_eq!((group.min_member, group.max_member), (1, Some(10)));
    assert_eq!(
        group.template_request().without("pods"),
        amounts("{cpu: 1100m, memory: 1408Mi, nvidia.com/gpu: 2}")
    );
    assert_eq!(group.spec.node_selector["zone"], "a");
    let Source::Selector(selector) = &group.source else {
        panic!("no selector")
    };
    assert!(selector.matches(&group.labels));
    assert!(!selector.matches(&yaml::<muster_api::Labels>(
        "{spark-app-selector: pi-0, spark-role: driver}"
    )));
}

#[test]
fn a_dialects_edits_of_the_driver_are_booked() {
    let mut submission = submit("K.driver.master local[2]");
    submission.driver["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "sidecar"}));
    submission.driver["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] =
        "1".into();
    let validated = validated(submission).unwrap();
    let requests: Vec<_> = validated
        .groups()
        .map(|group| group.template_request().without("pods"))
        .collect();
    assert_eq!(
        requests,
        [amounts("{cpu: 1, memory: 1408Mi, nvidia.com/gpu: 1}")]
    );
}

#[test]
fn there_is_a_network_policy_only_where_one_is_allowed() {
    let app = |network_policies| Application {
        version: "4.2.0".into(),
        network_policies,
        ..application("")
    };
    assert!(app(true).submit().unwrap().network_policy.is_some());
    assert!(validated(app(false).submit().unwrap()).is_ok());
}
