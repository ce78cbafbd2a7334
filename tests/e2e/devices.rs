//! Claims for devices count against queues, and are fitted device by device.

use crate::LAB;
use crate::harness::*;
use crate::node_fit::pods_in_why;

/// A scenario with a DeviceClass and a driver, which are named after its namespace.
fn with_class() -> Scenario {
    let t = LAB.shared();
    let own = format!("device.driver == '{}'", driver(&t));
    t.create(object(DEVICE_CLASS, &t.namespace).set("spec.selectors", selectors(&own)));
    t
}

fn driver(t: &Scenario) -> String {
    format!("{}.example.com", t.namespace)
}

fn quota_name(t: &Scenario) -> String {
    format!("{}.deviceclass.resource.k8s.io/devices", t.namespace)
}

fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// Adds a node with a device of each of these models.
fn node_with(t: &Scenario, models: &[&str]) {
    let node = t.node("cpu: 16");
    let device = |(index, model)| json!({"name": format!("gpu-{index}"), "attributes": {"model": {"string": model}}});
    let spec = json!({
        "driver": driver(t),
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": Value::from_iter(models.iter().enumerate().map(device)),
    });
    t.create(object(RESOURCE_SLICE, &node).set("spec", spec));
}

/// One device for which the expression is true. `MODEL` in it stands for the device's model.
fn one_device(t: &Scenario, expression: &str) -> Value {
    let expression = expression.replace(
        "MODEL",
        &format!("device.attributes['{}'].model", driver(t)),
    );
    let exactly = json!({"deviceClassName": t.namespace, "selectors": selectors(&expression)});
    json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}})
}

/// Creates a claim template, and returns a pod template that uses it.
fn claiming(t: &Scenario, name: &str, expression: &str) -> Value {
    t.create(object(RESOURCE_CLAIM_TEMPLATE, name).set("spec.spec", one_device(t, expression)));
    endless("1").set(
        "spec.resourceClaims",
        json!([{"name": "gpu", "resourceClaimTemplateName": name}]),
    )
}

#[test]
fn a_gang_waits_until_there_is_a_device_of_the_right_model_for_each_pod() {
    let t = with_class();
    node_with(&t, &["H100", "H100", "A100", "A100"]);
    let train = t.submit(gang("train", 3, claiming(&t, "h100", "MODEL == 'H100'")));
    train.waits("NodesFull", &["device"]);
    assert_eq!(pods_in_why(&t, "train"), "3 2 1");
    assert!(t.list(POD).is_empty());
    // A tenant may read neither the class nor the slices, and is not told that they are missing.
    let told = Ran::of(start_muster(&t.tenant(), &["why", "train"]), "").ok();
    assert!(!told.contains("never"), "{told}");

    node_with(&t, &["H100"]);
    train.runs_attempt(1);
}

#[test]
fn a_device_that_other_work_uses_is_free_again_when_that_work_ends() {
    let t = with_class();
    node_with(&t, &["H100", "H100"]);
    let any = claiming(&t, "any", "true");
    t.submit(gang("holder", 1, any.clone())).reaches("Running");
    let next = t.submit(gang("next", 2, any));
    next.waits("NodesFull", &["device"]);
    assert_eq!(pods_in_why(&t, "next"), "2 1 1");

    t.finish("holder", 1);
    next.runs_attempt(1);
}

#[test]
fn claimed_devices_count_against_the_max_of_the_queue() {
    let t = with_class();
    node_with(&t, &["H100"; 4]);
    let (name, any) = (quota_name(&t), claiming(&t, "any", "true"));
    t.set_queue(&format!("max: {{{name}: 3}}"));
    t.submit(gang("first", 2, any.clone())).reaches("Running");
    t.until_usage(&format!("{{cpu: 2, pods: 2, {name}: 2}}"));
    let second = t.submit(gang("second", 2, any));
    second.waits("QueueMaxReached", &[&name, "short by 1"]);

    t.finish("first", 2);
    second.runs_attempt(1);
}

#[test]
fn pods_that_share_a_claim_need_one_device_between_them() {
    let t = with_class();
    node_with(&t, &["H100"]);
    t.set_queue(&format!("max: {{{}: 1}}", quota_name(&t)));
    t.create(object(RESOURCE_CLAIM, "shared").set("spec", one_device(&t, "true")));
    let sharing = endless("1").with(
        "spec.resourceClaims",
        "[{name: gpu, resourceClaimName: shared}]",
    );
    t.submit(gang("sharing", 3, sharing)).runs_attempt(1);
}

#[test]
fn a_selector_that_muster_cannot_evaluate_is_left_to_the_scheduler_with_a_warning() {
    let t = with_class();
    node_with(&t, &["A100", "H100"]);
    let template = claiming(&t, "odd", "url('https://' + MODEL).getHost() == 'H100'");
    let record = t.submit(gang("odd", 1, template)).runs_attempt(1);
    assert_mentions(&record["warnings"], &["cannot evaluate", "getHost"]);
    t.until_usage(&format!("{{cpu: 1, pods: 1, {}: 1}}", quota_name(&t)));

    // This one compiles, and is given up on only at a device.
    let template = claiming(&t, "fine", "quantity('1n').isGreaterThan(quantity('0'))");
    let record = t.submit(gang("fine", 1, template)).runs_attempt(1);
    assert_mentions(&record["warnings"], &["cannot evaluate", "too fine"]);
}
