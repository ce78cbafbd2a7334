//! The rights that Spark applications need, alone, as items and in schedules.

use super::*;

/// An application in each place where it can stand.
pub fn places(application: &Value) -> Vec<Value> {
    let scheduled = (Kind::of(application) == KUBEFLOW_SPARK)
        .then(|| schedule("w").set("spec.template", application["spec"].clone()));
    let wrapped = [
        wrapper("w", [application.clone()]),
        app_wrapper("w", [untracked(application.clone())]),
    ];
    [application.clone()]
        .into_iter()
        .chain(wrapped)
        .chain(scheduled)
        .collect()
}

#[test]
fn an_application_needs_the_rights_to_what_it_expands_to_wherever_it_stands() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    let mut all = [places(&kubeflow_spark("pi")), places(&apache_spark("pi"))].concat();
    all.push(apache_spark("pi").set("apiVersion", "spark.apache.org/v1beta1"));
    for resource in ["configmaps", "pods", "services"] {
        all.iter().for_each(|manifest| {
            tenant.is_refused(manifest, &[&format!("may not create {resource}")])
        });
        tenant.may("create", resource);
    }
    all.iter()
        .for_each(|manifest| drop(tenant.check(manifest).unwrap()));
    let w = tenant.submit(t.queued(wrapper("w", [kubeflow_spark("pi")])));
    t.driver("pi-driver").exit(0);
    w.reaches("Completed");
}

#[test]
fn an_extra_needs_its_right_only_when_the_manifest_asks_for_it() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    tenant.may("create", "pods services configmaps");
    let claim = "sparkConf: {spark.kubernetes.driver.volumes.persistentVolumeClaim.a.options.storageClass: fast}";
    let (kubeflow, apache) = (kubeflow_spark("pi"), apache_spark("pi"));
    let extras = [
        (&kubeflow, claim, "create persistentvolumeclaims"),
        (
            &kubeflow,
            "sparkConfigMap: defaults",
            "create persistentvolumeclaims",
        ),
        (
            &kubeflow,
            "driverPodDisruptionBudget: true",
            "create poddisruptionbudgets.policy",
        ),
        (
            &kubeflow,
            "sparkUIOptions: {ingressAnnotations: {a: b}}",
            "create ingresses",
        ),
        (
            &kubeflow,
            "driverIngressOptions: [{servicePort: 1, servicePortName: a, ingressURLFormat: a.example.com}]",
            "create ingresses",
        ),
        (&apache, claim, "create persistentvolumeclaims"),
        (
            &apache,
            "driverServiceIngressList: [{}]",
            "create ingresses",
        ),
        (&apache, "driverHttpRouteList: [{}]", "create httproutes"),
        (&apache, "driverGrpcRouteList: [{}]", "create grpcroutes"),
    ];
    for (application, extra, right) in extras {
        for manifest in places(&application.clone().with("spec", extra)) {
            tenant.is_refused(&manifest, &[&format!("may not {right}")]);
        }
    }
    let unasked = kubeflow.clone().with(
        "spec",
        "{driverPodDisruptionBudget: false, sparkUIOptions: {}, sparkConf: null}",
    );
    places(&unasked)
        .iter()
        .for_each(|manifest| drop(tenant.check(manifest).unwrap()));
    tenant.may("create", "persistentvolumeclaims");
    tenant.is_refused(
        &kubeflow.set("spec.sparkConfigMap", "defaults"),
        &["may not get configmaps"],
    );
}

#[test]
fn a_server_needs_the_rights_to_what_it_expands_to() {
    let of_cluster = "horizontalpodautoscalers.autoscaling networkpolicies.networking.k8s.io poddisruptionbudgets.policy \
                      services statefulsets.apps";
    for (manifest, resources) in [
        (spark_connect("books"), "configmaps pods services"),
        (spark_cluster("shared"), of_cluster),
    ] {
        let t = scenario();
        let tenant = Tenant::bare(&t);
        for resource in resources.split(' ') {
            tenant.is_refused(&manifest, &[&format!("may not create {resource}")]);
            tenant.may("create", resource);
        }
        tenant.check(&manifest).unwrap();
    }
}
