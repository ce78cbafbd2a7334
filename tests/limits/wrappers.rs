//! What `muster check` refuses here, the controller refuses too, by the same code.

use serde_json::{Value, json};

use super::{CHECK, assert_accepted, assert_limit, assert_refused, run};

const MOST: usize = i32::MAX as usize;

fn list(count: usize, each: impl Fn(usize) -> Value) -> Value {
    (0..count).map(each).collect()
}

fn map(count: usize, key: impl Fn(usize) -> String, value: &str) -> Value {
    (0..count).map(|index| (key(index), value)).collect()
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

fn pod(requests: Value) -> Value {
    json!({"spec": {"containers": [{"name": "a", "resources": {"requests": requests}}]}})
}

fn job(pods: usize) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": pods, "template": pod(json!({"cpu": 1}))}})
}

fn wrapper(items: Value) -> Value {
    object("muster.dev/v1alpha1", "Wrapper", json!({"items": items}))
}

fn wrapped(template: Value) -> Value {
    wrapper(json!([{"name": "a", "template": template}]))
}

fn mcad(resources: Value) -> Value {
    object(
        "mcad.ibm.com/v1beta1",
        "AppWrapper",
        json!({"resources": resources}),
    )
}

fn codeflare(count: usize, pods: usize) -> Value {
    let components = list(count, |index| {
        let mut job = job(pods);
        job["metadata"] = json!({"name": format!("job-{index}")});
        json!({"template": job})
    });
    object(
        "workload.codeflare.dev/v1beta2",
        "AppWrapper",
        json!({"components": components}),
    )
}

fn yunikorn(groups: usize, pods: usize) -> Value {
    let groups = list(
        groups,
        |i| json!({"name": format!("g{i}"), "minMember": pods, "minResource": {"cpu": "1"}}),
    );
    object(
        "yunikorn.apache.org/v1alpha1",
        "Application",
        json!({"taskGroups": groups}),
    )
}

fn kubeflow(fields: Value) -> Value {
    let mut spec = json!({"type": "Python", "sparkVersion": "4.0.1", "image": "spark", "driver": {}, "executor": {}});
    spec["mainApplicationFile"] = "local:///a.py".into();
    json_patch::merge(&mut spec, &fields);
    object("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec)
}

fn apache(mut conf: Value) -> Value {
    conf["spark.kubernetes.container.image"] = "spark".into();
    let spec = json!({"runtimeVersions": {"sparkVersion": "4.0.1"}, "pyFiles": "local:///a.py", "sparkConf": conf});
    object("spark.apache.org/v1", "SparkApplication", spec)
}

#[test]
fn a_gang_has_at_most_20000_pods_in_every_dialect() {
    let dialects: [fn(usize) -> Value; 6] = [
        |pods| wrapped(job(pods)),
        |pods| mcad(json!({"GenericItems": [{"generictemplate": job(pods)}]})),
        |pods| codeflare(1, pods),
        |pods| yunikorn(1, pods),
        |pods| kubeflow(json!({"executor": {"instances": pods - 1}})),
        |pods| apache(json!({"spark.executor.instances": (pods - 1).to_string()})),
    ];
    for make in dialects {
        assert_limit(CHECK, [20_000, MOST], "20000", make);
    }
}

#[test]
fn a_wrapper_has_at_most_256_items_however_they_come() {
    let items = |count| {
        wrapper(list(
            count,
            |index| json!({"name": format!("i{index}"), "template": job(1)}),
        ))
    };
    assert_limit(CHECK, [256, 2000], "at most 256", items);
    let replicas = |count| {
        mcad(json!({"Items": [{"type": "Pod", "replicas": count, "template": pod(json!({}))}]}))
    };
    assert_limit(CHECK, [256, MOST], "limit of 256 items", replicas);
    let plain = |count| {
        let pod = object("v1", "Pod", pod(json!({}))["spec"].take());
        let claim = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        format!("{pod}{}", format!("\n{claim}").repeat(count - 1))
    };
    assert_limit(CHECK, [256, 20_000], "limit of 256 items", plain);
}

#[test]
fn each_of_256_items_may_come_after_all_before_it() {
    let name = |index| json!(format!("i{index}"));
    let items = list(
        256,
        |index| json!({"name": name(index), "after": list(index, name), "template": job(2)}),
    );
    assert_accepted(run(CHECK, wrapper(items)), "the gang: 2 pods, cpu 2 in all");
    let second =
        |count| json!({"name": "i1", "after": list(count, |_| name(0)), "template": job(1)});
    let repeated = |count| wrapper(json!([{"name": "i0", "template": job(1)}, second(count)]));
    assert_limit(CHECK, [256, 20_000], "at most 256", repeated);
}

#[test]
fn task_groups_are_limited_whether_declared_or_inferred() {
    let declared = |count| {
        list(
            count,
            |index| json!({"name": format!("g{index}"), "minResource": {"cpu": 1}}),
        )
    };
    let beside = |count| {
        wrapper(json!([{"name": "a", "template": job(1), "taskGroups": declared(count - 1)}]))
    };
    assert_limit(CHECK, [64, 5000], " 64 ", beside);
    let jobs = |count| json!({"replicatedJobs": list(count, |i| json!({"name": format!("j{i}"), "template": job(1)}))});
    let inferred = |count| wrapped(object("jobset.x-k8s.io/v1alpha2", "JobSet", jobs(count)));
    assert_limit(CHECK, [64, 2000], "limit of 64 task groups", inferred);
    assert_limit(CHECK, [63, 5000], "limit of 63 task groups", |count| {
        yunikorn(count, 1)
    });
    assert_limit(CHECK, [8, 256], "limit of 8", |count| codeflare(count, 1));
}

#[test]
fn a_wrapper_names_at_most_64_resources() {
    let requests = |count| map(count, |index| format!("a.io/r{index}"), "1");
    let in_pod = |count| wrapped(object("v1", "Pod", pod(requests(count))["spec"].take()));
    assert_limit(CHECK, [64, 20_000], "limit of 64", in_pod);
    let declared = |count| {
        let declared = json!([{"replicas": 1, "requests": requests(count - 1)}]);
        mcad(json!({"GenericItems": [{"generictemplate": job(1), "custompodresources": declared}]}))
    };
    assert_limit(CHECK, [64, 20_000], "limit of 64", declared);
}

#[test]
fn a_template_has_at_most_64_levels() {
    let nested = |levels: usize| (1..levels).fold(json!(1), |inner, _| json!({"a": inner}));
    let make = |levels| wrapped(object("example.com/v1", "Deep", nested(levels)));
    assert_limit(CHECK, [64, 76], "nested more than 64 levels", make);
}

#[test]
fn an_appwrapper_cannot_multiply_its_text_without_limit() {
    let mut large = pod(json!({}));
    large["metadata"] = json!({"annotations": {"a": "a".repeat(1_000_000)}});
    let replicas =
        |count| mcad(json!({"Items": [{"type": "Pod", "replicas": count, "template": large}]}));
    assert_limit(CHECK, [8, 256], "limit of 8 MiB", replicas);
    let mut labelled = object(
        "example.com/v1",
        "Many",
        list(5000, |_| json!({"spec": {"containers": []}})),
    );
    labelled["metadata"]["labels"] = map(5000, |index| format!("l{index}"), "a");
    assert_refused(
        run(
            CHECK,
            mcad(json!({"GenericItems": [{"generictemplate": labelled}]})),
        ),
        "limit of 64 task",
    );
}

#[test]
fn a_spark_pod_has_at_most_500_volumes_or_sidecars() {
    let key = |index| format!("spark.kubernetes.driver.volumes.emptyDir.v{index}.mount.path");
    let settings = |count| {
        apache(
            (0..count)
                .map(|index| (key(index), format!("/{index}")))
                .collect(),
        )
    };
    assert_limit(CHECK, [500, 10_000], "limit of 500", settings);
    let volumes = |count| {
        let mounts = list(
            count,
            |index| json!({"name": format!("v{index}"), "mountPath": format!("/{index}")}),
        );
        let volumes = list(
            count,
            |index| json!({"name": format!("v{index}"), "emptyDir": {}}),
        );
        kubeflow(json!({"volumes": volumes, "driver": {"volumeMounts": mounts}}))
    };
    assert_limit(CHECK, [500, 10_000], "limit of 500", volumes);
    let sidecars = |count| {
        kubeflow(json!({"driver": {"sidecars": list(count, |i| json!({"name": format!("s{i}")}))}}))
    };
    assert_limit(CHECK, [500, 10_000], "limit of 500", sidecars);
}

#[test]
fn sparks_settings_must_fit_a_config_map() {
    let make = |bytes| apache(json!({"spark.note": "a".repeat(bytes)}));
    assert_accepted(run(CHECK, make(1_040_000)), "the gang: 3 pods");
    assert_refused(run(CHECK, make(1 << 20)), "limit of 1 MiB");
}

#[test]
fn what_has_no_limit_of_its_own_is_not_squared() {
    let ignored = kubeflow(json!({"sparkConf": map(20_000, |index| format!("k{index}"), "a")}));
    assert_accepted(run(CHECK, ignored), "the gang: 2 pods");
    let data = json!({"k": map(20_000, |index| format!("k{index}"), "a").to_string()});
    let file = json!({"name": "file", "template": {"apiVersion": "v1", "kind": "ConfigMap", "data": data}});
    let (selector, place) = (
        json!({"matchLabels": {"a": "b"}}),
        json!({"item": "file", "key": "k"}),
    );
    let groups = list(
        64,
        |index| json!({"name": format!("g{index}"), "selector": selector, "templateFile": place}),
    );
    let users = (0..32).map(|index| json!({"name": format!("i{index}"), "taskGroups": groups}));
    assert_accepted(
        run(CHECK, wrapper(users.chain([file]).collect())),
        "the gang: 2048 pods",
    );
}
