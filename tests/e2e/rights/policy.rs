//! The API server's own refusals of items.

use super::*;

/// The same object in each place where a template can stand.
fn holders(template: &Value) -> [Value; 4] {
    let legacy = json!([{"type": "Service", "template": template}]);
    [
        wrapper("w", [template.clone()]),
        app_wrapper("w", [untracked(template.clone())]),
        object(APP_WRAPPER, "w").set("spec.resources.Items", legacy),
        codeflare("w", [template.clone()]),
    ]
}

fn legacy(kind: &str, template: Value) -> Value {
    object(APP_WRAPPER, "w").set(
        "spec.resources.Items",
        json!([{"type": kind, "template": template}]),
    )
}

#[test]
fn an_unlisted_kind_is_refused_even_if_the_tenant_may_create_it() {
    let t = scenario();
    let tenant = Tenant::editor(&t);
    let kinds = [
        (SERVICE_ACCOUNT, "ServiceAccount"),
        (ROLE_BINDING, "RoleBinding.rbac"),
        (NODE, "Node"),
    ];
    let look_alike = (Kind::new("example.com/v1", "Job"), "Job.example.com");
    for (kind, name) in kinds
        .into_iter()
        .chain([look_alike, (WRAPPER, "Wrapper.muster.dev")])
    {
        for holder in holders(&object(kind, "a")) {
            tenant.is_refused(&holder, &[&format!("kind {name}"), "is not allowed"]);
        }
    }
}

#[test]
fn a_kind_is_refused_until_the_tenant_may_create_it_itself() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    tenant.may("create", "services");
    Tenant::bare(&t).may("create", "jobs.batch");
    let work = job("work", 1, instant("1"));
    for holder in holders(&work) {
        tenant.is_refused(
            &holder,
            &[&tenant.name, "may not create jobs.batch", &t.namespace],
        );
    }
    tenant.may("create", "jobs.batch");
    holders(&work)
        .iter()
        .for_each(|holder| drop(tenant.check(holder).unwrap()));
    tenant
        .submit(t.queued(wrapper("w", [work, service("a", "a")])))
        .reaches("Completed");
}

#[test]
fn a_legacy_item_is_judged_as_what_it_becomes() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    tenant.may("create", "configmaps");
    tenant.is_refused(
        &legacy("Pod", config_map("a").set("", endless("1"))),
        &["may not create pods"],
    );
    tenant.is_refused(
        &legacy("Deployment", json!({"kind": null})),
        &["may not create deployments.apps"],
    );
    tenant.is_refused(
        &legacy("ConfigMap", json!({"kind": "Secret"})),
        &["may not create secrets"],
    );
    tenant
        .check(&legacy("ConfigMap", json!({"metadata": null})))
        .unwrap();
}

#[test]
fn another_namespace_is_refused() {
    let t = scenario();
    let tenant = Tenant::editor(&t);
    let elsewhere = config_map("a").set("metadata.namespace", "default");
    let pod = legacy(
        "Pod",
        json!({"template": endless("1").set("metadata.namespace", "default")}),
    );
    for holder in holders(&elsewhere).into_iter().chain([pod]) {
        tenant.is_refused(&holder, &["names the namespace default", &t.namespace]);
    }
    for own in [json!(t.namespace), json!(""), Value::Null] {
        tenant
            .check(&wrapper(
                "w",
                [config_map("a").set("metadata.namespace", own)],
            ))
            .unwrap();
    }
    assert_forbidden(
        tenant
            .api
            .call("POST", &WRAPPER.path("default"), &wrapper("w", [elsewhere])),
        &["cannot create"],
    );
}

#[test]
fn a_selector_needs_the_rights_to_label_and_delete_the_pods_that_it_takes_over() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    let taker = wrapper(
        "w",
        [yaml(
            "{name: a, taskGroups: [{name: a, selector: {matchLabels: {app: theirs}}}]}",
        )],
    );
    tenant.is_refused(&taker, &["may not delete pods"]);
    tenant.may("delete", "pods");
    tenant.is_refused(&taker, &["may not patch pods"]);
    tenant.may("patch", "pods");
    tenant.check(&taker).unwrap();
}

#[test]
fn a_route_with_its_own_host_or_certificate_needs_openshifts_right_to_that() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    tenant.may("create", "routes.route.openshift.io");
    let route = |spec: &str| {
        holders(&object(Kind::new("route.openshift.io/v1", "Route"), "a").with("spec", spec))
    };
    for spec in [
        "to: {name: a}",
        "{host: '', tls: {termination: edge}}",
        "{host: null, tls: null}",
    ] {
        route(spec)
            .iter()
            .for_each(|holder| drop(tenant.check(holder).unwrap()));
    }
    let custom = [
        "host: a.example.com",
        "tls: {certificate: text}",
        "tls: {externalCertificate: {name: a}}",
    ]
    .map(route);
    custom
        .iter()
        .flatten()
        .for_each(|holder| tenant.is_refused(holder, &["may not create routes/custom-host"]));
    tenant.may("create", "routes/custom-host.route.openshift.io");
    custom
        .iter()
        .flatten()
        .for_each(|holder| drop(tenant.check(holder).unwrap()));
}

#[test]
fn a_ray_job_needs_the_rights_to_take_over_pods_only_if_kuberay_writes_its_submitter() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    tenant.may("create", "rayjobs.ray.io");
    let ray = |spec: &str| {
        holders(&object(Kind::new("ray.io/v1", "RayJob"), "theirs").with("spec", spec))
    };
    for spec in [
        "submissionMode: HTTPMode",
        "submitterPodTemplate: {spec: {}}",
    ] {
        ray(spec)
            .iter()
            .for_each(|holder| drop(tenant.check(holder).unwrap()));
    }
    let takers = ["entrypoint: a", "submissionMode: K8sJobMode"].map(ray);
    takers
        .iter()
        .flatten()
        .for_each(|holder| tenant.is_refused(holder, &["may not delete pods"]));
    tenant.may("patch delete", "pods");
    takers
        .iter()
        .flatten()
        .for_each(|holder| drop(tenant.check(holder).unwrap()));
}

#[test]
fn a_train_job_needs_the_rights_to_take_over_pods() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    tenant.may("create", "trainjobs.trainer.kubeflow.org");
    let job = object(
        Kind::new("trainer.kubeflow.org/v1alpha1", "TrainJob"),
        "theirs",
    );
    let takers = holders(&job.with("spec", "runtimeRef: {name: torch}"));
    takers
        .iter()
        .for_each(|holder| tenant.is_refused(holder, &["may not delete pods"]));
    tenant.may("patch delete", "pods");
    takers
        .iter()
        .for_each(|holder| drop(tenant.check(holder).unwrap()));
}

#[test]
fn an_edit_needs_the_rights_only_if_it_can_change_what_is_made() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    let spark = kubeflow_spark("w").set("spec.suspend", true);
    let edits = [
        (wrapper("w", [config_map("a")]), "suspend: true", None),
        (
            app_wrapper("w", [untracked(config_map("b"))]),
            "priority: 1",
            Some("resources: {Items: [{type: Pod, template: {}}]}"),
        ),
        (spark, "suspend: null", Some("image: other")),
        (apache_spark("v"), "suspend: true", Some("mainClass: Other")),
        (
            schedule("w"),
            "suspend: true",
            Some("template: {image: other}"),
        ),
    ];
    for (manifest, harmless, shaping) in edits {
        let created = t.create(t.queued(manifest));
        let patch = |patch| tenant.patch(Kind::of(&created), created.name(), patch);
        patch(yaml("metadata: {labels: {a: b}, finalizers: []}")).unwrap();
        patch(json!({"spec": yaml(harmless)})).unwrap();
        shaping.into_iter().for_each(|edit| {
            assert_forbidden(patch(json!({"spec": yaml(edit)})), &["may not create"])
        });
    }
}

#[test]
fn the_most_items_of_the_most_kinds_are_within_the_cost_limit_and_the_last_is_still_checked() {
    let t = scenario();
    let tenant = Tenant::editor(&t);
    let kinds = "v1:Pod v1:Service v1:ConfigMap v1:Secret v1:PersistentVolumeClaim apps/v1:Deployment \
                 apps/v1:StatefulSet apps/v1:ReplicaSet batch/v1:Job networking.k8s.io/v1:Ingress ray.io/v1:RayJob \
                 ray.io/v1:RayCluster kubeflow.org/v1:PyTorchJob kubeflow.org/v1:MPIJob kubeflow.org/v1:MXJob \
                 kubeflow.org/v1:JAXJob kubeflow.org/v1:PaddleJob kubeflow.org/v1:TFJob route.openshift.io/v1:Route \
                 scheduling.x-k8s.io/v1:PodGroup scheduling.volcano.sh/v1:PodGroup scheduling.sigs.k8s.io/v1:PodGroup \
                 kubeflow.org/v1:XGBoostJob jobset.x-k8s.io/v1alpha2:JobSet";
    let kinds: Vec<_> = kinds
        .split(' ')
        .flat_map(|each| each.split_once(':'))
        .map(|(v, k)| Kind::new(v, k))
        .collect();
    let conf = Value::from_iter((0..30).map(|n| {
        (
            format!("spark.hadoop.fs.s3a.bucket.number-{n}.endpoint"),
            "x",
        )
    }));
    let largest = |kinds: &[Kind]| {
        let template = |n: usize| match kinds.get(n) {
            Some(kind) => object(*kind, &format!("i{n}")).set("spec.submissionMode", "HTTPMode"),
            None => kubeflow_spark(&format!("i{n}")).set("spec.sparkConf", conf.clone()),
        };
        let templates = (0..256).rev().map(template);
        [
            wrapper("w", templates.clone()),
            app_wrapper("w", templates.map(untracked)),
        ]
    };
    tenant.may(
        "create",
        "*.ray.io *.route.openshift.io *.scheduling.x-k8s.io *.scheduling.volcano.sh *.scheduling.sigs.k8s.io",
    );
    tenant.may(
        "create",
        "pytorchjobs.kubeflow.org mpijobs.kubeflow.org mxjobs.kubeflow.org jaxjobs.kubeflow.org",
    );
    tenant.may("create", "paddlejobs.kubeflow.org tfjobs.kubeflow.org");
    largest(&kinds[..23])
        .iter()
        .for_each(|holder| tenant.is_refused(holder, &["may not create xgboostjobs"]));
    tenant.may("create", "xgboostjobs.kubeflow.org");
    largest(&kinds[..23])
        .iter()
        .for_each(|holder| drop(tenant.check(holder).unwrap()));
    largest(&kinds)
        .iter()
        .for_each(|holder| tenant.is_refused(holder, &["25 different rights"]));
}
