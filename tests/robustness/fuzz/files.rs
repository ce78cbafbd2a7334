//! Damaged files: manifests as `muster check` reads them, and traces as `muster simulate` replays them.

use std::num::NonZeroU32;

use fastrand::Rng;
use muster_api::testing::amounts;
use serde_json::Value;

use super::text::{NUMBERS, damaged, word};
use super::{objects, one_of, run, tree};
use muster::internals::Options;
use muster::internals::draft::{Draft, Validator};
use muster::internals::manifest::{Cursor, Kinds};
use muster::internals::simulate::{Policy, QueueColumn, Reader, Report, SwfOptions};
use muster::internals::{draft, manifest, simulate};

pub const FILE: &str = "in.yaml";
const ANCHORS: &str =
    "x-a: &a {cpu: 1}\nx-b: &b {<<: [*a], pods: 010}\napiVersion: v1\nkind: List\nitems: [*b, *b]";
const TRACE: &str = "
nodes: [{count: 2, allocatable: {cpu: 8}, labels: {zone: a}}, {allocatable: {cpu: 4}, taints: [{key: a, effect: NoSchedule}]}]
jobs:
- {name: a, queue: speech, priority: 1, submit: 1m, repeat: 3, every: 5m, duration: 1h, timeout: 2h, pods: 2, resources: {cpu: 4}}
- {queue: vision, duration: 20m, groups: [{pods: 2, maxPods: 9, resources: {cpu: 2}, topology: {key: zone}}, {resources: {cpu: 1}}]}
random:
- {seed: 1, count: 5, every: 5m, pods: {1: 3, 4: 1}, resources: {cpu: 1}, duration: {min: 2m, max: 8h}, overestimate: {min: 1, max: 5}}
---
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: root.speech}, spec: {guaranteed: {cpu: 12}, lendingLimit: {cpu: 4}, weight: 2}}
---
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: root.vision}, spec: {max: {cpu: 16}, timeouts: {run: 1h},
  topologyLevels: [zone], flavors: [{name: a, nodeSelector: {zone: a}, max: {cpu: 8}}, {name: b}]}}
";

/// Damage to the text, or to one document, with all of them then written as JSON.
pub fn damaged_file(rng: &mut Rng, sound: &str, schema_of_queues: &Value) -> String {
    if rng.bool() {
        return damaged(rng, sound);
    }
    let mut documents = objects::documents(sound);
    let document = rng.choice(&mut documents).unwrap();
    let schema = if document["kind"] == "Queue" {
        schema_of_queues
    } else {
        &Value::Null
    };
    tree::damage(rng, document, schema);
    documents
        .iter()
        .map(|document| format!("{document}\n"))
        .collect()
}

fn queue_schema() -> Value {
    muster_api::queue_definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

pub fn placed(refusal: impl ToString) -> String {
    let refusal = refusal.to_string();
    assert!(refusal.starts_with(FILE), "a refusal without its file");
    refusal
}

#[test]
fn a_damaged_manifest_is_refused_with_its_place_or_reads_the_same_as_json() {
    let (sound, schema) = (
        [objects::manifests(), vec![ANCHORS.into()]].concat(),
        queue_schema(),
    );
    let mut definitions = Vec::from_iter(
        muster_dialects::known()
            .iter()
            .map(|dialect| dialect.definition()),
    );
    definitions.extend([
        muster_api::queue_definition(),
        muster_dialects::schedule::definition(),
    ]);
    let (kinds, validator) = (
        Kinds::new(&definitions),
        Validator::new(Options::default().settings().unwrap(), &[]),
    );
    let make = |rng: &mut Rng| {
        let sound = rng.choice(&sound).unwrap();
        damaged_file(rng, sound, &schema)
    };
    run(200, make, |text| {
        let (trees, mut drafts) = (manifest::parse(FILE, text).map_err(placed)?, Vec::new());
        for document in trees.iter().map(|tree| Cursor::root(FILE, tree)) {
            for object in manifest::objects(&document).map_err(placed)? {
                assert!(
                    objects::documents(&object.value().to_string()) == [object.value()],
                    "JSON reads otherwise"
                );
                kinds
                    .check(&object)
                    .errors
                    .pop()
                    .map_or(Ok(()), Err)
                    .map_err(placed)?;
                drafts.push(Draft::of(&object).map_err(placed)?);
            }
        }
        for draft in draft::wrap(&validator, drafts).map_err(placed)?.0 {
            validator
                .validate(&draft, "team")
                .map_err(|cause| placed(draft.says(&cause)))?
                .map(|work| work.request());
        }
        Ok(())
    });
}

/// Large scenarios are only read, since a replay of one takes long by right.
fn replay(reader: Reader, policy: Option<Policy>) -> Result<(), String> {
    let scenario = reader.finish().map_err(|error| error.to_string())?;
    let pods: u64 = scenario.jobs.iter().map(|job| job.max_pods()).sum();
    if pods + scenario.nodes.len() as u64 <= 500 {
        let options = simulate::Options {
            policy,
            estimates: true,
            ..Default::default()
        };
        let histories = [simulate::replay(&scenario, options).unwrap()];
        for (job, history) in scenario.jobs.iter().zip(&histories[0].jobs) {
            assert!(
                history.stuck.is_some() || !history.runs.is_empty(),
                "a job is lost"
            );
            assert!(
                history
                    .runs
                    .iter()
                    .all(|run| job.submit <= run.from && run.from <= run.until),
                "time goes back"
            );
        }
        let reports = [Report::new(&scenario, &histories[0])];
        let drawn = simulate::table(&scenario, &reports)
            + &simulate::timeline(&scenario, &histories, &reports);
        assert!(
            !drawn.contains("\"NaN") && !drawn.contains("NaN%"),
            "a figure is not a number"
        );
        serde_json::from_str::<Value>(&simulate::json(&scenario, &reports)).unwrap();
    }
    Ok(())
}

#[test]
fn a_damaged_trace_is_refused_with_its_place_or_replays_every_job() {
    let schema = queue_schema();
    run(
        200,
        |rng| damaged_file(rng, TRACE, &schema),
        |text| {
            let mut reader = Reader::new(None);
            reader.read(FILE, text).map_err(placed)?;
            replay(
                reader,
                [None, Some(Policy::Strict), Some(Policy::BestEffort)][text.len() % 3],
            )
        },
    );
}

#[test]
fn a_damaged_log_is_refused_with_its_place_or_replays_every_job() {
    let (sound, cluster) = (
        objects::samples("simulate", "swf").remove(0),
        "nodes: [{count: 2, allocatable: {cpu: 16}}]",
    );
    let make = |rng: &mut Rng| {
        let mut words = Vec::from_iter(sound.split(' '));
        for _ in 0..one_of(rng, &[0, 2, 8]) {
            *rng.choice(Vec::from_iter(
                words.iter_mut().filter(|word| word.parse::<f64>().is_ok()),
            ))
            .unwrap() = word(rng, NUMBERS);
        }
        damaged(rng, &words.join(" "))
    };
    run(200, make, |text| {
        let per_pod = NonZeroU32::new([1, 3, u32::MAX][text.len() % 3]).unwrap();
        let queue = text.len().is_multiple_of(5).then_some(QueueColumn::Group);
        let mut reader = Reader::new(None);
        reader.read("cluster.yaml", cluster).unwrap();
        reader
            .read_swf(
                FILE,
                text,
                &SwfOptions {
                    processor: amounts("cpu: 1"),
                    per_pod,
                    queue,
                },
            )
            .map_err(placed)?;
        replay(reader, None)
    });
}
