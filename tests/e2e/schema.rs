//! What the CRDs refuse when it is applied, naming the field.

use crate::LAB;
use crate::harness::*;

fn work() -> Value {
    gang("work", 1, endless("1"))
}

/// Each case is YAML to merge in at `path`, and words of the refusal.
#[track_caller]
fn assert_refused(manifest: impl Fn(&Scenario) -> Value, path: &str, cases: &[(&str, &str)]) {
    let t = LAB.shared();
    let fault = |(change, words): &(&str, &str)| {
        let manifest = manifest(&t).with(path, change);
        match t.api().call(
            "POST",
            &format!("{}?dryRun=All", Kind::of(&manifest).path(&t.namespace)),
            &manifest,
        ) {
            Ok(_) => Some(format!("{change} was accepted")),
            Err(refusal) if refusal.message.contains(words) => None,
            Err(refusal) => Some(format!(
                "{change} was refused without {words:?}: {}",
                refusal.message
            )),
        }
    };
    let faults: Vec<_> = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

fn queue(t: &Scenario) -> Value {
    object(QUEUE, &format!("{}.child", t.queue))
}

fn patch_spec(t: &Scenario, spec: Value) -> Result<Value, Refusal> {
    t.api()
        .call("PATCH", &t.path(WRAPPER, "work"), &json!({"spec": spec}))
}

#[test]
fn kubectl_apply_refuses_a_misspelt_field() {
    let manifest = work().set("spec.timeout.run", "1h").to_string();
    assert_mentions(
        LAB.shared()
            .kubectl(&["apply", "-f", "-"], &manifest)
            .unwrap_err(),
        &["spec.timeout"],
    );
}

#[test]
fn bad_fields_of_a_wrapper_are_refused() {
    let cases = [
        ("items: []", "spec.items"),
        ("queue: 'a b'", "spec.queue"),
        ("queue: root..a", "spec.queue"),
        ("priority: high", "spec.priority"),
        ("priority: 3000000000", "spec.priority"),
        (
            "{priority: 1, priorityClassName: high}",
            "spec.priorityClassName",
        ),
        ("timeouts: {start: soon}", "spec.timeouts.start"),
        ("timeouts: {run: -5s}", "spec.timeouts.run"),
        ("timeouts: {run: 60}", "spec.timeouts.run"),
        ("timeouts: {run: ''}", "spec.timeouts.run"),
        ("restart: {policy: Sometimes}", "spec.restart.policy"),
        ("restart: {limit: -2}", "spec.restart.limit"),
        ("restart: {limit: 3000000000}", "spec.restart.limit"),
        ("retain: {policy: Forever}", "spec.retain.policy"),
        ("minAvailable: -1", "spec.minAvailable"),
        (
            "ttlSecondsAfterFinished: -1",
            "spec.ttlSecondsAfterFinished",
        ),
    ];
    assert_refused(|_| work(), "spec", &cases);
    assert_refused(|_| object(WRAPPER, "work"), "", &[("{}", "spec: Required")]);
}

#[test]
fn bad_items_are_refused() {
    let cases = [
        ("name: Not_A_Label", "spec.items[0].name"),
        ("role: Boss", "spec.items[0].role"),
        ("onMissing: Shrug", "spec.items[0].onMissing"),
        ("template: null", "needs a template or taskGroups"),
        ("template: text", "spec.items[0].template"),
        ("template: {kind: null}", "spec.items[0].template.kind"),
        (
            "template: {apiVersion: null}",
            "spec.items[0].template.apiVersion",
        ),
        ("completeWhen: [{}]", "spec.items[0].completeWhen[0]"),
        (
            "completeWhen: [{condition: Done, container: main}]",
            "exactly one of",
        ),
        (
            "completeWhen: [{field: status.phase}]",
            "field and values go together",
        ),
        (
            "completeWhen: [{field: 'status..phase', values: [Done]}]",
            "spec.items[0].completeWhen[0].field",
        ),
        (
            "failWhen: [{condition: Error, exitCodes: [1]}]",
            "exitCodes needs container",
        ),
    ];
    assert_refused(|_| work(), "spec.items.0", &cases);
    assert_refused(
        |_| wrapper("work", [config_map("twin"), service("twin", "x")]),
        "",
        &[("{}", "spec.items[1]")],
    );
    let many = |_: &Scenario| {
        wrapper(
            "work",
            (0..257).map(|index| config_map(&format!("map-{index}"))),
        )
    };
    assert_refused(many, "", &[("{}", "256")]);
}

#[test]
fn bad_task_groups_are_refused() {
    let cases = [
        ("minMember: -1", "taskGroups[0].minMember"),
        ("minMember: 20001", "taskGroups[0].minMember"),
        ("{minMember: 3, maxMember: 2}", "taskGroups[0].maxMember"),
        ("path: 'spec[x]'", "taskGroups[0].path"),
        (
            "{path: spec.template, selector: {matchLabels: {a: b}}}",
            "not both",
        ),
        (
            "selector: {matchExpressions: [{key: a, operator: Near}]}",
            "matchExpressions[0].operator",
        ),
        ("minResource: {cpu: lots}", "taskGroups[0].minResource.cpu"),
    ];
    assert_refused(
        |_| work().with("spec.items.0.taskGroups", "[name: main]"),
        "spec.items.0.taskGroups.0",
        &cases,
    );
}

#[test]
fn bad_fields_of_a_queue_are_refused() {
    let cases = [
        ("metadata: {name: research}", "metadata.name"),
        (
            "metadata: {name: root.a.b.c.d.e.f.g.h.i.j.k.l.m.n.o.p}",
            "16 levels",
        ),
        ("spec: {max: {cpu: lots}}", "spec.max.cpu"),
        ("spec: {max: {memory: 4GB}}", "spec.max.memory"),
        ("spec: {max: {cpu: '-1'}}", "spec.max.cpu"),
        ("spec: {max: {cpu: -1}}", "spec.max.cpu"),
        ("spec: {max: {cpu: -0.5}}", "spec.max.cpu"),
        ("spec: {max: {cpu: true}}", "spec.max.cpu"),
        ("spec: {max: {cpu: [1]}}", "spec.max.cpu"),
        ("spec: {maxRunning: -1}", "spec.maxRunning"),
        ("spec: {maxPriority: 3000000000}", "spec.maxPriority"),
        ("spec: {state: Closed}", "spec.state"),
        ("spec: {policy: {name: Random}}", "spec.policy.name"),
        ("spec: {timeouts: {start: soon}}", "spec.timeouts.start"),
    ];
    assert_refused(queue, "", &cases);
}

#[test]
fn a_quantity_may_be_a_whole_number_a_fraction_or_text() {
    let t = LAB.shared();
    let max = "{cpu: 1, example.com/text: '1', example.com/half: 0.5, memory: 1.5Gi, example.com/power: '1e3'}";
    assert_eq!(
        *t.create(queue(&t).with("spec.max", max)).at("spec.max"),
        yaml(max)
    );
    t.create(work().set(
        "spec.items.0.taskGroups",
        vec![json!({"name": "main", "minResource": yaml(max)})],
    ));
}

#[test]
fn a_template_is_stored_as_it_was_written() {
    let t = LAB.shared();
    let manifest = work().with(
        "spec.items.0.template",
        "{metadata: {labels: {a: b}}, extra: {kept: [1]}}",
    );
    assert_eq!(
        t.create(t.queued(manifest.clone()))["spec"],
        manifest["spec"]
    );
}

#[test]
fn items_cannot_be_changed_but_priority_and_suspend_can() {
    let t = LAB.shared();
    t.create(t.queued(work()));
    let edits = [
        gang("work", 2, endless("1")),
        gang("work", 1, endless("2")),
        work().set("spec.items.0.template.metadata.labels.added", "later"),
        work().set("spec.items.0.role", "Hold"),
        wrapper("work", [job("work", 1, endless("1")), config_map("added")]),
    ];
    for edit in edits {
        let refusal = patch_spec(&t, edit["spec"].clone()).expect_err(&edit.to_string());
        assert_mentions(refusal.message, &["spec.items", "cannot be changed"]);
    }
    patch_spec(
        &t,
        work()["spec"]
            .take()
            .with("", "{priority: 3, suspend: true}"),
    )
    .unwrap();
}

#[test]
fn the_queue_of_a_running_wrapper_cannot_be_changed() {
    let t = LAB.shared();
    let w = t.submit(wrapper("work", [config_map("settings")]));
    w.reaches("Running");
    assert_mentions(
        patch_spec(&t, yaml("queue: other")).unwrap_err().message,
        &["spec.queue", "Pending"],
    );
    w.set_spec("suspend: true");
    w.reaches("Suspended");
    patch_spec(&t, yaml("queue: other")).unwrap();
}

#[test]
fn bad_fields_of_an_app_wrapper_are_refused() {
    let cases = [
        ("priority: high", "spec.priority"),
        ("resources: null", "spec.resources"),
        (
            "resources: {GenericItems: [custompodresources: [requests: {cpu: 1}]]}",
            "custompodresources[0].replicas",
        ),
        (
            "schedulingSpec: {minAvailable: all}",
            "spec.schedulingSpec.minAvailable",
        ),
    ];
    assert_refused(
        |_| app_wrapper("work", [untracked(config_map("settings"))]),
        "spec",
        &cases,
    );
}
