use muster_api::testing::yaml;
use serde_json::json;

use super::*;
use crate::spark::Allocator;

const DYNAMIC: &str = "spark.dynamicAllocation.enabled true";
const MAX_PENDING: &str = "spark.kubernetes.allocation.maxPendingPods";

fn counts(settings: &str) -> (u32, u32, Option<u32>) {
    let scale = submit(settings).executors.unwrap().scale;
    (scale.minimum, scale.initial, scale.maximum)
}

#[test]
fn without_dynamic_allocation_every_executor_is_in_the_gang() {
    assert_eq!(counts(""), (2, 2, None));
    assert_eq!(
        counts("spark.executor.instances 7; spark.dynamicAllocation.maxExecutors 3"),
        (7, 7, None)
    );
}

#[test]
fn with_dynamic_allocation_only_the_minimum_is_in_the_gang() {
    let limits = "spark.dynamicAllocation.minExecutors 2; spark.dynamicAllocation.maxExecutors 10";
    assert_eq!(
        counts(&format!("{DYNAMIC}; {limits}; spark.executor.instances 4")),
        (2, 4, Some(10))
    );
}

#[test]
fn a_dynamic_application_keeps_one_executor_unless_it_asks_for_none() {
    assert_eq!(counts(DYNAMIC), (1, 1, None));
    assert_eq!(
        properties_of(&submit(DYNAMIC))["spark.dynamicAllocation.minExecutors"],
        "1"
    );
    let none = format!("{DYNAMIC}; spark.dynamicAllocation.minExecutors 0");
    assert_eq!(counts(&none), (0, 0, None));
    assert_eq!(
        warned(&submit(&none)),
        ["spark.dynamicAllocation.minExecutors"]
    );
}

#[test]
fn few_pods_may_be_pending_but_always_the_whole_minimum() {
    let limit = |settings: &str| properties_of(&submit(settings))[MAX_PENDING].clone();
    assert_eq!(
        limit(&format!(
            "{DYNAMIC}; spark.dynamicAllocation.initialExecutors 100"
        )),
        "5"
    );
    assert_eq!(limit("spark.executor.instances 40"), "40");
    assert_eq!(
        limit("spark.executor.instances 40; K.allocation.maxPendingPods 3"),
        "3"
    );
}

#[test]
fn a_local_master_has_no_executors_and_reads_none_of_their_settings() {
    for master in ["K.driver.master local[10]", "spark.master local"] {
        let submission = submit(&format!("{master}; spark.executor.memory 1.5g"));
        assert!(submission.executors.is_none() && submission.template_map.is_none());
        assert!(!submission.driver.to_string().contains("pod-template"));
    }
}

#[test]
fn a_set_of_executors_is_always_deleted_by_its_driver() {
    let submission =
        submit("K.allocation.pods.allocator statefulset; K.executor.deleteOnTermination false");
    assert_eq!(
        properties_of(&submission)["spark.kubernetes.executor.deleteOnTermination"],
        "true"
    );
    assert_eq!(
        submission.executors.unwrap().scale.allocator,
        Allocator::StatefulSet
    );
    let unbounded = submit(&format!(
        "K.allocation.pods.allocator statefulset; {DYNAMIC}"
    ));
    assert_eq!(warned(&unbounded), ["spark.dynamicAllocation.maxExecutors"]);
}

#[test]
fn the_template_is_gated_and_no_setting_changes_the_engines_marks() {
    let mut app = application(
        "K.executor.label.muster.dev/attempt 9; K.executor.annotation.muster.dev/queue other",
    );
    app.executor_template = yaml("{metadata: {labels: {muster.dev/attempt: '8'}}}");
    (app.executor_labels, app.executor_annotations) = (
        yaml("muster.dev/attempt: '1'"),
        yaml("muster.dev/queue: root.a"),
    );
    let submission = app.submit().unwrap();
    for pod in [
        &template_of(&submission),
        &submission.executors.as_ref().unwrap().shape,
    ] {
        assert_eq!(pod["metadata"]["labels"]["muster.dev/attempt"], "1");
        assert_eq!(pod["metadata"]["annotations"]["muster.dev/queue"], "root.a");
        assert_eq!(
            pod["spec"]["schedulingGates"],
            json!([{"name": "muster.dev/admission"}])
        );
    }
    assert_eq!(
        properties_of(&submission)["spark.kubernetes.executor.label.muster.dev/attempt"],
        "1"
    );
}

#[test]
fn an_executor_that_names_its_node_is_gated_and_held_to_that_node_by_affinity() {
    let app = Application {
        executor_template: yaml("{spec: {nodeName: a}}"),
        ..application("")
    };
    let spec = template_of(&app.submit().unwrap())["spec"].take();
    assert_eq!(
        (&spec["nodeName"], &spec["schedulingGates"][0]["name"]),
        (&json!(null), &json!("muster.dev/admission"))
    );
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(
        required["nodeSelectorTerms"][0]["matchFields"][0]["values"],
        json!(["a"])
    );
}

#[test]
fn the_driver_makes_the_executors_claims() {
    let volume = "K.executor.volumes.persistentVolumeClaim.data";
    let options = format!("{volume}.options.claimName OnDemand; {volume}.options.storageClass a");
    let submission = submit(&format!(
        "{volume}.mount.path /d; {volume}.options.sizeLimit 1Gi; {options}"
    ));
    assert!(submission.claims.is_empty() && submission.warnings.is_empty());
}
