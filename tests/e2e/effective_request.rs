//! What Muster books for a pod is what Kubernetes charges to a ResourceQuota for it.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::harness::*;
use crate::{LAB, scenario};

const CASES: u64 = 36;
const FPGA: &str = "example.com/fpga";
const LIMITED: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const QUOTA: &str = "meter";

/// Amounts in rising order and in every notation. The first of CPU is rounded up.
fn ladder(resource: &str) -> [&'static str; 6] {
    match resource {
        "cpu" => ["1500u", "100m", "0.25", "1", "1300m", "2.5"],
        _ => ["1000001", "12e6", "64Mi", "129M", "1Gi", "1.5Gi"],
    }
}

fn requirements(rng: &mut Rng) -> Value {
    let mut resources = json!({});
    for name in LIMITED {
        let low = rng.usize(..6);
        let (request, limit) = (ladder(name)[low], ladder(name)[rng.usize(low..6)]);
        let some = match rng.u8(..8) {
            0 => json!({}),
            1 => json!({"requests": {name: request}}),
            2 => json!({"requests": {name: "0"}, "limits": {name: limit}}),
            3 | 4 => json!({"limits": {name: limit}}),
            _ => json!({"requests": {name: request}, "limits": {name: limit}}),
        };
        resources = resources.set("", some);
    }
    if rng.u8(..5) == 0 {
        resources.set("limits", json!({FPGA: rng.u8(1..4)}))
    } else {
        resources
    }
}

fn template(rng: &mut Rng) -> Value {
    let one =
        |rng: &mut Rng, name: String| container(&name, "work").set("resources", requirements(rng));
    let containers: Vec<_> = (0..rng.u8(1..4))
        .map(|index| one(rng, format!("main-{index}")))
        .collect();
    let init = (0..rng.u8(..4)).map(|index| {
        let init = one(rng, format!("init-{index}"));
        if rng.bool() {
            init.set("restartPolicy", "Always")
        } else {
            init
        }
    });
    let template = endless("1")
        .set("spec.containers", containers)
        .set("spec.initContainers", Value::from_iter(init));
    match rng.u8(..10) {
        0 => template.with("spec.resources", "limits: {cpu: 20, memory: 20Gi}"),
        1 => template.with("spec.resources", "requests: {cpu: 17}"),
        2 => template.with(
            "spec.resources",
            "{requests: {memory: 11Gi}, limits: {cpu: 19, memory: 12Gi}}",
        ),
        _ => template,
    }
}

struct Case {
    t: Scenario,
    pod: Value,
    /// The pod with the API server's defaults.
    stored: Value,
}

impl Case {
    /// Creates the pod of this seed in a namespace of its own, and then a quota that counts it.
    fn generate(t: Scenario, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let defaults = [
            "{default: {cpu: 3, memory: 2Gi}, defaultRequest: {cpu: 150m, memory: 100Mi}}",
            "{default: {cpu: 2600m, ephemeral-storage: 2Gi}}",
            "{defaultRequest: {memory: 77Mi}}",
            "{max: {memory: 3Gi}}",
        ];
        if let Some(limits) = defaults.get(rng.usize(..7)) {
            t.create(
                object(LIMIT_RANGE, "defaults")
                    .set("spec.limits", vec![yaml(limits).set("type", "Container")]),
            );
        }
        let mut class = json!({});
        if rng.u8(..3) == 0 {
            let overhead = "{handler: sandbox, overhead: {podFixed: {cpu: 250m, memory: 120Mi}}}";
            t.create(object(RUNTIME_CLASS, &t.namespace).with("", overhead));
            class = json!({"runtimeClassName": t.namespace});
        }
        // Some draws are not valid pods. An unknown scheduler keeps a valid one Pending, and quick to delete.
        let mut draws = (0..20).map(|_| pod("work", template(&mut rng)).set("spec", class.clone()));
        let valid = draws.find_map(|pod| {
            let stored = t
                .try_create(&pod.clone().set("spec.schedulerName", "none"))
                .ok()?;
            Some((pod, stored))
        });
        let (pod, stored) = valid.expect("the API server refused every draw");
        let keys = LIMITED
            .iter()
            .flat_map(|name| [format!("requests.{name}"), format!("limits.{name}")]);
        let hard = Value::from_iter(
            keys.chain([format!("requests.{FPGA}"), "pods".into()])
                .map(|key| (key, "1T")),
        );
        t.create(object(RESOURCE_QUOTA, QUOTA).set("spec.hard", hard));
        Self { t, pod, stored }
    }

    /// What Kubernetes charges, by quota key. The pod is then removed.
    fn measure(&self) -> BTreeMap<String, i128> {
        let quota = self.t.until_counted(QUOTA, |used| used["pods"] == "1");
        self.t.delete(POD, "work");
        amounts(quota.at("status.used"))
    }

    /// The `limits.*` keys that a quota may name without refusing the pod outright.
    fn visible_limits(&self, charged: &BTreeMap<String, i128>) -> Vec<String> {
        let containers = || {
            self.stored
                .list("spec.containers")
                .iter()
                .chain(self.stored.list("spec.initContainers"))
        };
        let allowed = |name: &&str| {
            *name == "ephemeral-storage"
                || self.stored.at("spec.resources").is_object()
                || containers().all(|container| !container["resources"]["limits"][name].is_null())
        };
        let keys = LIMITED
            .into_iter()
            .filter(allowed)
            .map(|name| format!("limits.{name}"));
        keys.filter(|key| charged.contains_key(key)).collect()
    }

    /// Makes the quota exactly what the pod needs of `keys`, but for a thousandth of `short`, or its one pod.
    fn set_quota(&self, charged: &BTreeMap<String, i128>, keys: &[String], short: &str) {
        let old = self.t.get(RESOURCE_QUOTA, QUOTA);
        let mut hard = Value::from_iter(
            old["spec"]["hard"]
                .as_object()
                .unwrap()
                .keys()
                .map(|key| (key, Value::Null)),
        );
        for key in keys {
            hard[key] = format!("{}m", charged[key] - i128::from(key == short)).into();
        }
        hard["pods"] = u8::from(short != "pods").into();
        self.t
            .patch(RESOURCE_QUOTA, QUOTA, json!({"spec": {"hard": hard}}));
    }
}

#[test]
fn generated_pods_are_booked_as_kubernetes_charges_them() {
    let t = LAB.shared();
    t.node("{cpu: 1000, memory: 1Ti, ephemeral-storage: 1Ti, example.com/fpga: 1000}");
    // Each step is taken for all cases at once, so that they share the waits.
    let cases: Vec<_> = (0..CASES)
        .map(|seed| Case::generate(t.neighbour(), seed))
        .collect();
    let charges: Vec<_> = cases.iter().map(Case::measure).collect();
    let limits: Vec<_> = cases
        .iter()
        .zip(&charges)
        .map(|(case, charged)| case.visible_limits(charged))
        .collect();
    let all = || {
        cases
            .iter()
            .zip(&charges)
            .zip(&limits)
            .map(|((case, charged), keys)| (case, charged, keys))
    };
    all().for_each(|(case, charged, keys)| case.set_quota(charged, keys, "pods"));
    for case in &cases {
        case.t.until(RESOURCE_QUOTA, QUOTA, |quota| {
            quota.text("status.hard.pods") == "0"
        });
        case.t.until_counted(QUOTA, |used| used["pods"] == "0");
    }

    let wrappers: Vec<_> = cases
        .iter()
        .map(|case| case.t.submit(wrapper("work", [case.pod.clone()])))
        .collect();
    for ((case, charged, _), w) in all().zip(&wrappers) {
        let status = w.waits("ResourceQuotaExceeded", &["pods"]);
        let requests = charged
            .iter()
            .filter_map(|(key, amount)| Some((key.strip_prefix("requests.")?, *amount)));
        let mut expected: BTreeMap<_, _> = requests
            .map(|(name, amount)| (name.to_owned(), amount))
            .collect();
        let mut each_pod = amounts(status.at("items.0.taskGroups.0.request"));
        each_pod.remove("pods");
        assert_eq!(each_pod, expected, "for {:#}", case.stored["spec"]);
        expected.insert("pods".into(), 1000);
        assert_eq!(
            amounts(&status["request"]),
            expected,
            "for {:#}",
            case.stored["spec"]
        );
    }

    for key in LIMITED.map(|name| format!("limits.{name}")) {
        let bound: Vec<_> = all()
            .zip(&wrappers)
            .filter(|((.., keys), _)| keys.contains(&key))
            .collect();
        assert!(bound.len() >= 10, "only {} cases show {key}", bound.len());
        bound
            .iter()
            .for_each(|((case, charged, keys), _)| case.set_quota(charged, keys, &key));
        for (_, w) in bound {
            w.waits("ResourceQuotaExceeded", &[&key]);
        }
    }

    all().for_each(|(case, charged, keys)| case.set_quota(charged, keys, ""));
    for w in &wrappers {
        w.runs_attempt(1);
    }
}

#[test]
fn a_wrapper_waits_for_the_runtime_class_that_gives_its_overhead() {
    let t = scenario();
    let w = t.submit(gang(
        "work",
        2,
        endless("1").set("spec.runtimeClassName", t.namespace.as_str()),
    ));
    w.waits("ClassNotFound", &[&t.namespace]);
    t.create(
        object(RUNTIME_CLASS, &t.namespace)
            .with("", "{handler: sandbox, overhead: {podFixed: {cpu: 250m}}}"),
    );
    w.reaches("Running");
    t.until_usage("{cpu: 2500m, pods: 2}");
}
