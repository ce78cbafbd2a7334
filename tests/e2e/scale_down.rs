//! The annotations that keep node autoscalers from evicting work. `tests/neighbours` has the real autoscalers.

use crate::LAB;
use crate::harness::*;

const KEYS: [&str; 2] = [
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "karpenter.sh/do-not-disrupt",
];

#[test]
fn gangs_and_work_that_ends_are_protected_unless_a_pod_has_its_own_setting() {
    let t = LAB.shared();
    // With two idle nodes, a lone Pod item skips the gate.
    t.node("cpu: 16");
    t.node("cpu: 16");
    let check = |name: &str, count: usize, expected: [&str; 2]| {
        for pod in t.until_pods(count, |pod| pod.name().starts_with(name) && is_running(pod)) {
            let found = KEYS.map(|key| pod["metadata"]["annotations"][key].as_str().unwrap_or(""));
            assert_eq!(found, expected, "{name}");
        }
    };
    let (protected, unprotected) = (["false", "true"], ["", ""]);
    t.submit(wrapper("lone", [pod("lone", endless("1"))]));
    check("lone", 1, protected);
    let evictable = endless("1").set("metadata.annotations", json!({KEYS[0]: "true"}));
    t.submit(gang("job", 1, endless("1")));
    t.submit(gang("evictable", 2, evictable));
    t.submit(wrapper("servers", [deployment("servers", 2, endless("1"))]));
    let _plain = [
        suspended(job("labelled", 2, endless("1"))),
        pod("bare", gated(endless("1"))),
        deployment("web", 2, gated(endless("1"))),
    ]
    .map(|object| t.queue_plain(object));
    check("job", 1, protected);
    check("evictable", 2, ["true", ""]);
    check("servers", 2, protected);
    check("labelled", 2, protected);
    check("bare", 1, protected);
    // Each of its pods stands alone, and is replaced.
    check("web", 2, unprotected);
}
