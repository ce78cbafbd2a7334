//! The two clusters that the tests share, and requests to them.

use std::sync::LazyLock;

use crate::harness::*;
use crate::work::*;

pub const EXEMPT: &str = "exempt";
/// The controller serves only the namespaces with this label. Elsewhere a test plays its part.
pub const SERVED: &str = "served";
pub const OUT_OF_SCOPE: &str = "out-of-scope";

pub static VALIDATING: LazyLock<Lab> = LazyLock::new(|| {
    let cluster = Cluster::empty(Nodes::Simulated);
    assert_mentions(
        install(&cluster, &[]),
        &["serves no mutating admission policies"],
    );
    let lab = Lab::requiring_policy(cluster, &["--watch-namespace-selector=served"]);
    until_in_force(&lab, &[]);
    lab
});

/// It also honours Kueue's labels, and has namespaces that it leaves alone.
pub static MUTATING: LazyLock<Lab> = LazyLock::new(|| {
    let cluster = Cluster::with_mutating_policies();
    let flags = [
        "--kueue-labels",
        "--exempt-namespace=exempt",
        "--watch-namespace-selector=!out-of-scope",
    ];
    assert_mentions(
        install(&cluster, &flags),
        &["the label muster.dev/queue alone"],
    );
    let lab = Lab::requiring_policy(cluster, &["--watch-namespace-selector=served"]);
    until_in_force(&lab, &CUSTOM_KINDS);
    lab
});

pub fn install(cluster: &Cluster, flags: &[&str]) -> String {
    for kind in CUSTOM_KINDS {
        cluster
            .api
            .must("POST", &DEFINITION.path(""), &definition(kind));
    }
    muster(
        Some(cluster),
        &[&["install", "--no-controller"], flags].concat(),
    )
    .unwrap()
}

/// A policy acts a moment after its creation. A mutating one also needs the schema of each of these `kinds`.
pub fn until_in_force(lab: &Lab, kinds: &[Kind]) {
    let create = |object: &Value| {
        let path = format!("{}?dryRun=All", Kind::of(object).path("default"));
        lab.cluster.api.call("POST", &path, object)
    };
    let api = &lab.cluster.api;
    let probe = api.must(
        "POST",
        &POD.path("default"),
        &pod("probe", gated(template())),
    );
    let path = format!("{}/{}", POD.path("default"), probe.name());
    lab.wait("the last policy", || {
        match api.call("PATCH", &format!("{path}?dryRun=All"), &without_gates()) {
            Err(refusal) if refusal.message.contains("only Muster") => Ok(()),
            other => Err(format!("{other:?}")),
        }
    });
    api.must("DELETE", &path, &Value::Null);
    for kind in kinds {
        let work = labelled(object(*kind, "probe").with("spec", "{}"));
        lab.wait("the kind's schema", || match create(&work) {
            Err(refusal) if refusal.code >= 500 => Err(refusal.message),
            _ => Ok(()),
        });
    }
}

pub fn without_gates() -> Value {
    yaml("spec: {schedulingGates: null}")
}

/// A scenario on each cluster in turn.
pub fn in_both_modes(test: impl Fn(&Scenario)) {
    test(&VALIDATING.shared());
    // Older releases, which `LAB_KUBERNETES` selects, have no mutating policies in the version that Muster writes.
    if std::env::var_os("LAB_KUBERNETES").is_none() {
        test(&MUTATING.shared());
    }
}

impl Scenario {
    /// What the API server would store, or its refusal.
    pub fn try_out(&self, object: &Value) -> Result<Value, String> {
        let path = format!("{}?dryRun=All", Kind::of(object).path(&self.namespace));
        self.api()
            .call("POST", &path, object)
            .map_err(|refusal| refusal.message)
    }

    /// As `try_out`, for a merge patch of this object by an administrator.
    pub fn try_out_patch(&self, object: &Value, patch: Value) -> Result<Value, String> {
        let path = format!("{}?dryRun=All", self.path(Kind::of(object), object.name()));
        self.api()
            .call("PATCH", &path, &patch)
            .map_err(|refusal| refusal.message)
    }

    pub fn patch_as_muster(&self, object: &Value, patch: Value) -> Value {
        let path = format!(
            "{}?fieldManager=muster",
            self.path(Kind::of(object), object.name())
        );
        self.api().must("PATCH", &path, &patch)
    }

    pub fn label_namespace(&self, key: &str, value: &str) {
        self.patch(NAMESPACE, &self.namespace, label(key, value));
    }

    /// Sends all work to this scenario's queue. Returns once the policies have seen the label.
    pub fn enforce(&self) {
        self.patch(
            NAMESPACE,
            &self.namespace,
            json!({"metadata": {"annotations": {QUEUE_LABEL: self.queue}}}),
        );
        self.label_namespace("muster.dev/enforce", "true");
        self.lab.wait("the namespace's label", || {
            match self.try_out(&pod("probe", template())) {
                Ok(pod) if !is_gated(&pod) => Err("a pod passes".into()),
                _ => Ok(()),
            }
        });
    }
}
