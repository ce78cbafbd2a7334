//! The whole life of an operator's object under Muster, which is the same for every kind.

use crate::harness::*;

/// What operators make for their objects.
const CHILDREN: &str = "pods,jobs,statefulsets,services,configmaps,secrets,roles,rolebindings";

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Wrapped,
    Labelled,
}

pub struct Work {
    pub object: Value,
    /// The pods that its operator makes, and their CPU in all.
    pub pods: usize,
    pub cpu: &'static str,
    /// What holds it as plain work, on a cluster without mutating policies.
    pub hold: fn(Value) -> Value,
    pub end: End,
}

pub enum End {
    /// It runs until it is deleted.
    Never,
    /// It is complete once its pods that have this in their name have succeeded.
    With(&'static str),
}

/// What the scheduler counts for a pod that has no sidecar.
fn request(pod: &Value, resource: &str) -> i128 {
    let of = |list| {
        let containers = pod.list(list).iter();
        containers.map(|container| millis(&container.at("resources.requests")[resource]))
    };
    let at_start = of("spec.initContainers").max().unwrap_or(0);
    at_start.max(of("spec.containers").sum())
}

#[track_caller]
pub fn assert_books(record: &Value, pods: &[Value]) {
    let sum = |resource| pods.iter().map(|pod| request(pod, resource)).sum::<i128>();
    assert_eq!(
        ["cpu", "memory", "ephemeral-storage", "pods"]
            .map(|resource| millis(&record["request"][resource])),
        [
            sum("cpu"),
            sum("memory"),
            sum("ephemeral-storage"),
            1000 * pods.len() as i128
        ],
        "{record:#}"
    );
}

fn has_started(pod: &Value) -> bool {
    pod.name().starts_with("work") && is_live(pod) && !is_gated(pod)
}

#[track_caller]
pub fn until_nothing_is_left(t: &Scenario) {
    t.until_usage("{}");
    t.lab.wait("the operator's objects to go", || {
        let left = t.kubectl(&["get", &format!("{CHILDREN},wrappers"), "-o=name"], "")?;
        let is_own = |line: &str| line.ends_with("/kube-root-ca.crt");
        left.lines().all(is_own).then_some(()).ok_or(left)
    });
}

/// The object must be called `work`. Its queue has room for exactly the pods that it should have.
pub fn wait_be_preempted_resume_and_end(lab: &'static Lab, work: Work, way: Way) {
    let t = lab.shared();
    for _ in 0..3 {
        t.node("{cpu: 64, ephemeral-storage: 100Gi}");
    }
    let (cpu, kind) = (work.cpu, Kind::of(&work.object));
    t.set_queue(&format!(
        "{{max: {{cpu: {cpu}}}, preemption: {{lowerPriority: true}}}}"
    ));
    let small = t.submit(gang("small", 1, endless("10m")));
    small.runs_attempt(1);
    let pods = t.record(POD);
    let most_started = || pods.peak(|all| all.iter().filter(|pod| has_started(pod)).count());

    let w = if way == Way::Wrapped {
        t.submit(wrapper("work", [work.object.clone()]))
    } else {
        let has_mutating_policies = std::env::var_os("LAB_NEXT").is_some();
        let hold = if has_mutating_policies {
            |same| same
        } else {
            work.hold
        };
        t.create(t.queued(hold(work.object.clone())));
        t.wrapper_of("work")
    };
    w.waits("QueueMaxReached", &["cpu"]);
    t.catch_up();
    assert_eq!(most_started(), 0);

    small.delete();
    let running = || t.until_pods(work.pods, |pod| has_started(pod) && is_running(pod));
    assert_books(&w.runs_attempt(1), &running());

    let urgent = t.submit(gang("urgent", 1, endless("10m")).set("spec.priority", 10));
    urgent.runs_attempt(1);
    t.until_pods(0, has_started);
    assert_mentions(&w.waits("QueueMaxReached", &[])["history"], &["Preempted"]);
    urgent.delete();
    assert_books(&w.runs_attempt(2), &running());

    if let End::With(word) = work.end {
        let mut last = running();
        last.retain(|pod| pod.name().contains(word));
        // An operator may remove the rest once the first has succeeded.
        last.sort_by_key(|pod| std::cmp::Reverse(pod.name().to_owned()));
        last.iter().for_each(|pod| t.end_pod(pod, 0));
        assert_eq!(w.reaches("Completed").number("attempt"), 2);
        if way == Way::Wrapped || word == "work" {
            t.until_usage("{}");
        }
    }
    assert_eq!(most_started(), work.pods);
    match way {
        Way::Wrapped => w.delete(),
        Way::Labelled => t.delete(kind, "work"),
    }
    until_nothing_is_left(&t);
    t.until_gone(kind, "work");
}
