//! Damage to an object's structure. Its schema supplies the fields that no sample has.

use fastrand::Rng;
use serde_json::{Value, json};

use super::one_of;
use super::text::{NUMBERS, damaged, word};

const WORDS: &str = "a main true false 1 2 500m 1Gi 2g 1e30 8191p 0s 90s 99999d 175307616h spec.template . a[0] Pod \
    Complete Failed Running local:///a.py 4.0.1 2026-01-01T00:00:00Z 9999-12-30T22:00:00Z -009999-01-02T01:59:59Z";

/// Keys of free-form maps that mean something.
const KEYS: &str = "cpu memory pods nvidia.com/gpu replicas name spec muster.dev/queue muster.dev/priority \
    muster.dev/run-timeout muster.dev/suspend idleTimeout maxRetry workload.codeflare.dev.appwrapper/retryLimit \
    workload.codeflare.dev.appwrapper/warmupGracePeriodDuration workload.codeflare.dev.appwrapper/terminalExitCodes \
    spark.master spark.app.id spark.driver.memory spark.driver.port spark.executor.cores spark.executor.instances \
    spark.executor.memory spark.executor.memoryOverhead spark.executor.memoryOverheadFactor spark.task.cpus \
    spark.executor.pyspark.memory spark.executor.resource.gpu.amount spark.memory.offHeap.size \
    spark.dynamicAllocation.enabled spark.dynamicAllocation.maxExecutors spark.kubernetes.executor.request.cores \
    spark.kubernetes.driver.pod.name spark.kubernetes.driver.label.a spark.kubernetes.driver.secretKeyRef.A \
    spark.kubernetes.executor.volumes.emptyDir.a.mount.path spark.kubernetes.executor.podNamePrefix";

fn number(rng: &mut Rng) -> Value {
    word(rng, NUMBERS).parse().unwrap()
}

fn text(rng: &mut Rng) -> Value {
    let sound = one_of(rng, &[WORDS, WORDS, NUMBERS]);
    let sound = word(rng, sound);
    match rng.u32(..10) {
        0 => "".into(),
        1 => one_of(rng, &["a", "é", "a.", "💥"])
            .repeat(one_of(rng, &[32, 64, 254, 5000]))
            .into(),
        2 | 3 => damaged(rng, sound).into(),
        _ => sound.into(),
    }
}

fn anything(rng: &mut Rng) -> Value {
    match rng.u32(..8) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => number(rng),
        3 => text(rng),
        4 => Value::from_iter((0..rng.u32(..3)).map(|_| anything(rng))),
        5 | 6 => Value::from_iter((0..rng.u32(..3)).map(|_| (word(rng, KEYS), anything(rng)))),
        _ => (0..one_of(rng, &[55, 70, 140]))
            .fold(json!(1), |inner, _| Value::from_iter([("spec", inner)])),
    }
}

/// A value of the schema's type, with its required fields and a few others.
fn fitting(rng: &mut Rng, schema: &Value) -> Value {
    if let Some(values) = schema["enum"].as_array() {
        return values[rng.usize(..values.len())].clone();
    }
    match (
        schema["type"].as_str().unwrap_or("string"),
        schema["properties"].as_object(),
    ) {
        ("object", Some(fields)) => {
            let is_required = |name: &str| {
                schema["required"]
                    .as_array()
                    .is_some_and(|all| all.contains(&name.into()))
            };
            let chosen = Vec::from_iter(
                fields
                    .iter()
                    .filter(|(name, _)| is_required(name) || rng.u32(..3) == 0),
            );
            Value::from_iter(
                chosen
                    .into_iter()
                    .map(|(name, field)| (name.as_str(), fitting(rng, field))),
            )
        }
        ("object", None) => json!({word(rng, KEYS): fitting(rng, &schema["additionalProperties"])}),
        ("array", _) => Value::from_iter((0..rng.u32(..3)).map(|_| fitting(rng, &schema["items"]))),
        ("integer" | "number", _) => number(rng),
        ("boolean", _) => rng.bool().into(),
        _ if schema["format"] == "date-time" => {
            one_of(rng, &["2026-01-01T00:00:00Z", "9999-12-30T22:00:00Z"]).into()
        }
        _ => text(rng),
    }
}

/// Every place in a value, as a JSON pointer, with its schema or null.
fn places<'a>(
    value: &Value,
    schema: &'a Value,
    pointer: String,
    found: &mut Vec<(String, &'a Value)>,
) {
    for (name, field) in value.as_object().into_iter().flatten() {
        let schema = schema["properties"]
            .get(name)
            .unwrap_or(&schema["additionalProperties"]);
        places(
            field,
            schema,
            format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")),
            found,
        );
    }
    for (index, element) in value.as_array().into_iter().flatten().enumerate().take(4) {
        places(
            element,
            &schema["items"],
            format!("{pointer}/{index}"),
            found,
        );
    }
    found.push((pointer, schema));
}

/// Most edits keep the type, so that they get past the first reading.
fn edit(rng: &mut Rng, value: &mut Value, schema: &Value) {
    match (rng.u32(..8), &mut *value) {
        (0, _) | (_, Value::Null) => *value = anything(rng),
        (1, Value::Object(fields)) => fields.retain(|_, _| rng.u32(..3) > 0),
        (_, Value::Object(fields)) => match schema["properties"]
            .as_object()
            .and_then(|all| rng.choice(all))
        {
            Some((name, field)) => drop(fields.insert(name.clone(), fitting(rng, field))),
            None => drop(fields.insert(word(rng, KEYS).into(), text(rng))),
        },
        (1..4, Value::Array(list)) if list.len() < 9 => {
            *list = list
                .iter()
                .cycle()
                .take(one_of(rng, &[0, 2, 9, 65, 257]))
                .cloned()
                .collect();
        }
        (_, Value::Array(list)) => list.push(fitting(rng, &schema["items"])),
        (1..4, Value::String(sound)) => *sound = damaged(rng, sound),
        (_, Value::String(_)) => *value = text(rng),
        (_, Value::Number(_)) => *value = number(rng),
        (_, Value::Bool(flag)) => *flag = !*flag,
    }
}

/// One to three edits. Half go where the schema has fields to add.
pub fn damage(rng: &mut Rng, value: &mut Value, schema: &Value) {
    for _ in 0..rng.u32(1..=3) {
        let mut found = Vec::new();
        places(value, schema, String::new(), &mut found);
        if rng.bool()
            && found
                .iter()
                .any(|(_, schema)| schema["properties"].is_object())
        {
            found.retain(|(_, schema)| schema["properties"].is_object());
        }
        let (pointer, schema) = rng.choice(found).unwrap();
        edit(rng, value.pointer_mut(&pointer).unwrap(), schema);
    }
}
