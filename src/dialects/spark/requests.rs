//! The Spark container's memory, CPU and other resources, computed as Spark computes them.

use muster_api::Quantity;
use serde_json::Value;

use super::conf::{Conf, MAX_COUNT};
use super::pod::Pod;
use super::size::{self, Bare};
use super::version::Release;
use super::{Language, Problem, Role, Setting};

const SHARED_FACTOR: &str = "spark.kubernetes.memoryOverheadFactor";
const DEFAULT_HEAP: u64 = 1024;
const MIN_OVERHEAD: u64 = 384;

fn factor(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|factor: &f64| factor.is_finite() && *factor >= 0.0)
}

/// The driver does not know that Python and R have a larger default, so the factor is always written down.
pub fn resolve(language: Language, conf: &mut Conf) {
    conf.default_to(
        SHARED_FACTOR,
        if language == Language::Jvm { 0.1 } else { 0.4 },
    );
}

pub fn apply(
    pod: &mut Pod,
    role: Role,
    language: Language,
    conf: &mut Conf,
) -> Result<(), Problem> {
    let mut mebibytes = heap_and_overhead(role, conf)?;
    if role == Role::Executor {
        mebibytes += off_heap_and_python(language, conf)?;
    }
    for side in ["requests", "limits"] {
        pod.set_resource(side, "memory", format!("{mebibytes}Mi"));
    }
    cpu(pod, role, conf)?;
    devices(pod, role, conf)
}

fn heap_and_overhead(role: Role, conf: &mut Conf) -> Result<u64, Problem> {
    let key = |name| format!("spark.{role}.{name}");
    let heap = size::resolve(conf, &key("memory"), Bare::Mebibytes)?.unwrap_or(DEFAULT_HEAP);
    if heap == 0 {
        return Err(Problem::of_key(&key("memory"), "it must be at least 1m"));
    }
    let shared = conf.parsed(
        SHARED_FACTOR,
        "a number that is not negative, such as 0.2",
        factor,
    )?;
    let positive = |text: &str| factor(text).filter(|factor| *factor > 0.0);
    let own = conf.parsed(
        &key("memoryOverheadFactor"),
        "a number above 0, such as 0.2",
        positive,
    )?;
    let mut minimum = MIN_OVERHEAD;
    if conf.has_since(&key("minMemoryOverhead"), Release::V4_0) {
        minimum =
            size::resolve(conf, &key("minMemoryOverhead"), Bare::Mebibytes)?.unwrap_or(minimum);
    }
    // In doubles, then cut to a Java int: 0.29 of 100 is 28 in Spark, and so must be here.
    let share = (own.or(shared).unwrap_or_default() * heap as f64) as i32;
    let overhead = size::resolve(conf, &key("memoryOverhead"), Bare::Mebibytes)?;
    Ok(heap + overhead.unwrap_or(minimum.max(share.unsigned_abs().into())))
}

fn off_heap_and_python(language: Language, conf: &mut Conf) -> Result<u64, Problem> {
    let (size_key, switch) = ("spark.memory.offHeap.size", "spark.memory.offHeap.enabled");
    let off_heap = size::resolve(conf, size_key, Bare::Bytes)?.unwrap_or(0);
    let python =
        size::resolve(conf, "spark.executor.pyspark.memory", Bare::Mebibytes)?.unwrap_or(0);
    let is_on = conf.is_on(switch)?;
    if is_on && off_heap == 0 {
        return Err(Problem::of_key(
            size_key,
            format!("it must be at least 1m while {switch} is true"),
        ));
    }
    Ok(if is_on { off_heap } else { 0 }
        + if language == Language::Python {
            python
        } else {
            0
        })
}

fn cpu(pod: &mut Pod, role: Role, conf: &Conf) -> Result<(), Problem> {
    let (cores_key, request_key) = (format!("spark.{role}.cores"), role.key("request.cores"));
    let limit_key = role.key("limit.cores");
    let cores = conf.number(&cores_key, 1..=MAX_COUNT)?.unwrap_or(1);
    if role == Role::Executor
        && conf
            .text("spark.task.cpus")
            .and_then(factor)
            .is_some_and(|task| task > cores.into())
    {
        return Err(Problem::of_key(
            "spark.task.cpus",
            format!("it is more than {cores_key}, so no task could run"),
        ));
    }
    let (request, source) = match conf.quantity(&request_key)? {
        Some(request) => (request, request_key),
        None => (Quantity::ONE.times(cores), cores_key),
    };
    pod.set_resource("requests", "cpu", request.to_string());

    let own_limit = conf.quantity(&limit_key)?;
    let limit = own_limit.or_else(|| match pod.resource("limits", "cpu") {
        Value::String(text) => text.parse().ok(),
        other => other.to_string().parse().ok(),
    });
    // The API server would refuse each executor, and the driver would go on asking.
    if limit.is_some_and(|limit| limit < request) {
        let setting = if own_limit.is_some() {
            Setting::Key(limit_key)
        } else {
            Setting::Template(role)
        };
        return Err(Problem::new(
            setting,
            format!("the CPU limit is below the request, which {source} decides"),
        ));
    }
    if let Some(limit) = own_limit {
        pod.set_resource("limits", "cpu", limit.to_string());
    }
    Ok(())
}

fn devices(pod: &mut Pod, role: Role, conf: &Conf) -> Result<(), Problem> {
    let prefix = format!("spark.{role}.resource.");
    for (rest, _) in conf.under(&prefix) {
        let name = rest.split('.').next().unwrap_or(rest);
        let (amount_key, vendor_key) = (
            format!("{prefix}{name}.amount"),
            format!("{prefix}{name}.vendor"),
        );
        let amount = conf.number(&amount_key, 0..=MAX_COUNT)?;
        match (amount, conf.word(&vendor_key)) {
            (None, _) => {
                return Err(Problem::of_key(
                    &format!("{prefix}{rest}"),
                    format!("it needs {amount_key} too"),
                ));
            }
            (Some(0), _) => {}
            (_, None) => {
                return Err(Problem::of_key(
                    &amount_key,
                    format!("it needs {vendor_key} too, such as nvidia.com"),
                ));
            }
            (Some(amount), Some(vendor)) => {
                pod.set_resource("limits", &format!("{vendor}/{name}"), amount.to_string())
            }
        }
    }
    Ok(())
}
