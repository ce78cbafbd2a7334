//! Damaged objects of every dialect, taken as the engine takes them: translated, validated, admitted and reported.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use muster::internals::Options;
use muster_api::testing::yaml;
use muster_api::{MAX_ITEMS, PODS, Span, State, Time, WrapperStatus, json};
use muster_dialects::migration::{InheritedState, LiveRead, Progress, migration_of};
use muster_dialects::{Context, Dialect, Report, schedule};
use muster_dispatch::GangBuilder;
use muster_engine::TranslatedSpec;
use muster_engine::settings::Settings;
use muster_workload::item::{MAX_GROUPS, MAX_PODS, Owner, Renderer, ValidatedItems};
use muster_workload::lifecycle;
use muster_workload::lifecycle::{Clock, Observed, StepInput, Verdict};
use muster_workload::view::{Pod, Raw};
use serde_json::Value;

use super::{objects, run, tree};

/// As each of the other operators says it.
const RUNNING: &str = "{state: Running, canrun: true, phase: Running, applicationState: {state: RUNNING}, \
    driverInfo: {podName: a}, currentState: {currentStateSummary: RunningHealthy}}";

pub fn now() -> Time {
    Time::default() + Span::seconds(1_800_000_000)
}

fn schema(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

fn look_at_inherited(dialect: &dyn Dialect, object: &Raw) {
    let (Some(predecessor), Ok(tree)) = (migration_of(dialect.names()), object.read::<Value>())
    else {
        return;
    };
    _ = (
        predecessor.item_pods(&tree),
        predecessor.unowned(&tree),
        predecessor.invalidated(&tree),
    );
    let mut driver = Pod {
        created: now(),
        ..Pod::default()
    };
    let labels =
        muster_api::Labels::from([(muster_dialects::spark::ROLE_LABEL.into(), "driver".into())]);
    Arc::make_mut(&mut driver.info).labels = labels.into();
    let pods = &[Arc::new(driver)];
    if let Progress::Running(parts) = predecessor.progress(&tree, pods) {
        for reading in [LiveRead::Absent, LiveRead::Present(tree.clone())] {
            let parts = &Vec::from_iter(parts.iter().map(|part| (part.clone(), reading.clone())));
            let remains = InheritedState {
                parts,
                pods,
                quiet_since: Time::default(),
                is_listed: true,
                clock: &Clock::at(now()),
            };
            predecessor.follow(&tree, &remains);
        }
    }
}

/// What is valid is within the limits, has a gang, and can be created.
fn admit(validated: &ValidatedItems, owner: &Owner, record: &mut WrapperStatus) {
    assert!(
        validated.items.len() <= MAX_ITEMS
            && validated
                .items
                .iter()
                .all(|item| item.groups.len() <= MAX_GROUPS)
    );
    let builder = GangBuilder {
        namespace: &owner.namespace,
        wrapper: &owner.name,
        queue: &Default::default(),
        defaults: Default::default(),
        priority_classes: &BTreeMap::new(),
        runtime_classes: &BTreeMap::new(),
        devices: &Default::default(),
        topology: None,
        plural: &|_| Some("objects".into()),
    };
    let gang = builder.gang(validated, record);
    let (request, pods) = (
        gang.request(),
        gang.groups()
            .map(|slots| u64::from(slots.count))
            .sum::<u64>(),
    );
    assert!(pods <= MAX_PODS.into() && gang.groups().all(|slots| request.covers(&slots.booked())));
    assert!(
        request.get(PODS).milli() <= u128::from(pods) * 1000,
        "a pod counts for several"
    );
    lifecycle::list_items(record, validated, |item, group| {
        gang.pod_request(item, group)
    });
    lifecycle::admit(record, validated, now());
    let renderer = Renderer {
        owner,
        attempt: record.attempt,
        queue: "root.default",
        additional_queues: &[],
        node_selector: &Default::default(),
        tolerations: &[],
        additions: &Default::default(),
        items: &validated.items,
    };
    let with_object = validated.items.iter().filter(|item| item.target.is_some());
    for item in with_object.filter(|item| item.existing.is_none()) {
        assert!(
            renderer
                .render(item, None)
                .and(renderer.render(item, Some("node")))
                .is_some(),
            "a valid item cannot be rendered"
        );
    }
}

/// Returns the object with its status after one step.
pub fn step(
    dialect: &dyn Dialect,
    settings: &Settings,
    text: &str,
    at: Time,
) -> Result<Value, String> {
    let object: &Raw = &json::read("", text).map_err(|cause| cause.to_string())?;
    _ = (dialect.suspend_field(object), dialect.time_to_live(object));
    let stored = dialect
        .record(object)
        .inspect_err(|_| look_at_inherited(dialect, object))
        .map_err(|cause| cause.to_string())?;
    let mut record = stored.unwrap_or_else(|| lifecycle::new_record(now()));
    let (namespace, name, uid) = (
        object.meta.namespace.clone(),
        object.meta.name.clone(),
        object.meta.uid.clone(),
    );
    let (owner, attempt) = (
        &Owner {
            names: dialect.names(),
            namespace,
            name,
            uid,
        },
        record.attempt.max(1),
    );
    let (config_maps, trees) = (&Default::default(), &Default::default());
    let context = Context {
        object,
        owner,
        record: &record,
        attempt,
        config_maps,
        trees,
    };
    let TranslatedSpec {
        translation,
        validated,
        fault,
        ..
    } = TranslatedSpec::new(
        dialect,
        settings,
        &context,
        &TranslatedSpec::default(),
        now(),
    );
    if fault.is_none() && record.state == State::Pending {
        admit(&validated, owner, &mut record);
    }
    let (spec, validated) = (&translation.spec, &validated.aligned_with(&record.items));
    let (observed, clock) = (
        &Observed::new(&record, Vec::new(), Vec::new(), &BTreeMap::new()),
        &Clock::at(at),
    );
    let input = StepInput {
        spec,
        timeouts: spec.timeouts,
        validated,
        observed,
        verdict: Verdict::Nothing,
        clock,
    };
    let record = &lifecycle::advance(&input, &record);
    lifecycle::effects(&input, record);

    let mut tree: Value = object.read().map_err(|cause| cause.to_string())?;
    let status = dialect.status(&Report {
        object,
        spec,
        record,
        observed,
        now: at,
    });
    dialect.events(&owner.name, &tree["status"], &status);
    *tree
        .as_object_mut()
        .ok_or("it is no object")?
        .entry("status")
        .or_insert(Value::Null) = status;
    let object = &json::read("", &tree.to_string()).unwrap();
    let read = dialect.record(object).unwrap().unwrap();
    assert!(
        (read.state, read.attempt, &read.items) == (record.state, record.attempt, &record.items),
        "another record"
    );
    let again = dialect.status(&Report {
        object,
        spec,
        record,
        observed,
        now: at + Span::seconds(3600),
    });
    assert!(again == tree["status"], "the status does not settle");
    fault.map_or(Ok(tree), |fault| Err(fault.to_string()))
}

/// `prepare` turns a sound object into those to start from. Only `field` is damaged.
fn run_dialects(
    cases: u64,
    field: Option<&str>,
    prepare: impl Fn(&dyn Dialect, &Settings, Value) -> Vec<Value>,
) {
    let settings = Options::default().settings().unwrap();
    let run_one = |dialect: &dyn Dialect| {
        let definition = dialect.definition();
        let sound = objects::of(dialect)
            .into_iter()
            .flat_map(|object| prepare(dialect, &settings, object));
        let (sound, schema) = (Vec::from_iter(sound), schema(&definition));
        let make = |rng: &mut Rng| {
            let mut object = rng.choice(&sound).unwrap().clone();
            match field {
                Some(field) => tree::damage(rng, &mut object[field], &schema["properties"][field]),
                None => tree::damage(rng, &mut object, schema),
            }
            object.to_string()
        };
        print!(
            "{} of {}: ",
            dialect.names().kind,
            dialect.names().api_version()
        );
        run(cases, make, |text| {
            step(dialect, &settings, text, now() + Span::seconds(700)).map(drop)
        });
    };
    let failed = settings
        .dialects
        .iter()
        .filter(|dialect| catch_unwind(AssertUnwindSafe(|| run_one(&***dialect))).is_err());
    assert_eq!(
        Vec::from_iter(failed.map(|dialect| dialect.names().api_version())),
        [""; 0]
    );
}

#[test]
fn a_damaged_object_is_refused_or_runs_within_the_limits() {
    run_dialects(120, None, |_, _, object| vec![object]);
}

#[test]
fn a_damaged_status_is_left_alone_or_settles() {
    run_dialects(80, Some("status"), |dialect, settings, object| {
        let stepped = |at| step(dialect, settings, &object.to_string(), at).ok();
        let mut all = Vec::from_iter(
            [now(), now() + Span::seconds(700)]
                .into_iter()
                .filter_map(stepped),
        );
        // Without its record, it looks like one that another operator has left.
        all.extend(all.first().cloned().map(|mut inherited| {
            inherited["status"]
                .as_object_mut()
                .unwrap()
                .remove("wrapper");
            json_patch::merge(&mut inherited["status"], &yaml(RUNNING));
            inherited
        }));
        all
    });
}

#[test]
fn a_damaged_schedule_makes_no_run_or_one_with_a_valid_name() {
    let (definition, names) = (schedule::definition(), schedule::NAMES);
    let mut sound = objects::sampled(&names.api_version(), names.kind).remove(0);
    sound["status"] = serde_json::json!({"nextRun": "2026-01-01T00:00:00Z"});
    let make = |rng: &mut Rng| {
        let mut object = sound.clone();
        tree::damage(rng, &mut object, schema(&definition));
        object.to_string()
    };
    run(300, make, |text| {
        let plan = schedule::plan(
            &json::read("", text).map_err(|cause| cause.to_string())?,
            Vec::new(),
            &Default::default(),
            &Clock::at(now()),
        );
        let (name, _) = plan.create.ok_or("it makes no run")?;
        assert!(name.len() <= 63, "the name is too long");
        Ok(())
    });
}
