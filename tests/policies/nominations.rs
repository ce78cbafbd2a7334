//! An API server that drops nominations in silence. A mutating policy stands in for it.

use crate::harness::*;
use crate::labs::{MUTATING, SERVED};

#[test]
fn a_tight_gang_runs_although_nominations_are_dropped() {
    let t = MUTATING.shared();
    t.patch(
        NAMESPACE,
        &t.namespace,
        json!({"metadata": {"labels": {SERVED: "true"}}}),
    );
    let drop = "{reinvocationPolicy: Never, failurePolicy: Fail, mutations: [{patchType: ApplyConfiguration,
        applyConfiguration: {expression: 'Object{status: Object.status{nominatedNodeName: \"\"}}'}}]}";
    t.police_pod_status("v1beta1", "Mutating", drop);
    t.submit(t.tight_gang(endless)).runs_attempt(1);
    for pod in t.until_pods(5, is_running) {
        assert_eq!(
            pod["spec"]["nodeSelector"][HOSTNAME],
            pod["spec"]["nodeName"]
        );
    }
}
