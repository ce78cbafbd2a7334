//! `muster submit`, `check` and `convert`.

use std::path::Path;

use crate::harness::*;
use crate::scenario;

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Converts with no kubeconfig, and applies the result with kubectl.
fn converted(t: &Scenario, manifest: Value) -> Submitted<'_> {
    let child = start_muster(
        Path::new("/nonexistent"),
        &["convert", "-f", "-", "-n", &t.namespace],
    );
    let wrapper = Ran::of(child, &t.queued(manifest.clone()).to_string()).ok();
    t.kubectl(&["apply", "-f", "-"], &wrapper).unwrap();
    t.follow(t.get(WRAPPER, manifest.name()))
}

#[test]
fn a_tenant_submits_an_image_and_gets_its_result() {
    let t = scenario();
    let tenant = t.tenant();
    let submit = |name: &str, script: &str| {
        let line = format!(
            "submit --image busybox --name {name} --pods 2 --cpu 500m --queue {} --wait -- sh -c",
            t.queue
        );
        Ran::of(
            start_muster(&tenant, &[words(&line), vec![script]].concat()),
            "",
        )
    };
    assert_mentions(
        submit("good", "exit 0").ok(),
        &["wrapper.muster.dev/good created"],
    );
    let status = t.get(WRAPPER, "good")["status"].take();
    assert_eq!(
        (status.text("state"), millis(status.at("request.cpu"))),
        ("Completed", 1000)
    );
    assert_eq!(submit("bad", "exit 3").code, 1);
    assert_eq!(t.get(WRAPPER, "bad").text("status.state"), "Failed");
    assert_mentions(submit("good", "exit 0").err, &["already exists", "--name"]);
}

#[test]
fn plain_objects_are_wrapped_and_an_error_anywhere_submits_nothing() {
    let t = scenario();
    let file = format!(
        "{}\r\n---\r\n{}\r\n",
        service("web", "train"),
        job("train", 2, instant("1"))
    );
    let arguments = ["submit", "-f", "-", "--queue", &t.queue];
    let refused = t.muster(&arguments, &file.replace("parallelism", "paralelism"));
    assert_mentions(
        refused.err,
        &["<stdin>:3: spec.paralelism: unknown field; did you mean parallelism?"],
    );
    assert_eq!(
        (refused.code, t.list(WRAPPER).len(), t.list(SERVICE).len()),
        (1, 0, 0)
    );

    t.muster(&arguments, &file).ok();
    t.follow(t.get(WRAPPER, "train")).reaches("Completed");
    assert_eq!(
        t.get(SERVICE, "web")
            .text("metadata.ownerReferences.0.name"),
        "train"
    );
}

#[test]
fn following_prints_the_final_state_after_the_logs() {
    let t = scenario();
    let line = format!(
        "submit --image busybox --name brief --queue {} --follow -- sh -c",
        t.queue
    );
    // States go to standard error and logs to standard output, so only one pipe for both shows their order.
    let output = std::process::Command::new("sh")
        .args(["-c", r#"exec "$0" "$@" 2>&1"#, env!("CARGO_BIN_EXE_muster")])
        .args(words(&line))
        .arg("echo hello; exit 0")
        .env("KUBECONFIG", t.tenant())
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_mentions(&text, &["] hello"]);
    assert_eq!(
        text.lines().last(),
        Some("brief Completed: every Task item is complete"),
        "{text}"
    );
}

#[test]
fn a_pasted_spark_submit_runs() {
    let t = scenario();
    let line = format!(
        "submit ./bin/spark-submit --master k8s://https://cluster.example.com --deploy-mode cluster --name Pi --queue {} \
         --class Pi --num-executors 3 --executor-memory 2g --conf spark.kubernetes.container.image=spark:4.0.1 \
         local:///pi.jar --name 100",
        t.queue
    );
    let ran = t.muster(&words(&line), "");
    assert_mentions(&ran.err, &["--master is ignored"]);
    let application = t
        .list(APACHE_SPARK)
        .pop()
        .unwrap_or_else(|| panic!("{ran:?}"));
    let driver = t.driver(&format!("{}-0-driver", application.name()));
    assert_eq!(
        ["spark.app.name", "spark.executor.memory"].map(|key| driver.property(key)),
        ["Pi", "2g"]
    );
    assert!(
        driver
            .pod
            .list("spec.containers.0.args")
            .ends_with(&["local:///pi.jar", "--name", "100"].map(Value::from))
    );
    driver.start(3);
    driver.exit(0);
    t.follow(application)
        .until(|record| record["state"] == "Completed");
}

#[test]
fn check_says_whether_it_could_ever_fit_and_creates_nothing() {
    let t = scenario();
    t.set_queue("max: {cpu: 100}");
    let check = |wrapper: Value| t.muster(&["check", "-f", "-"], &t.queued(wrapper).to_string());
    assert_mentions(
        check(gang("a", 4, endless("1"))).ok(),
        &["the gang: 4 pods, cpu 4 in all", "it can fit queue"],
    );
    let refused = [
        (
            gang("a", 101, endless("1")),
            "allows cpu 100, and it asks for 101",
        ),
        (gang("a", 1, endless("65")), "it can never start"),
        (
            gang("a", 1, endless("1")).set("spec.queue", "root.absent"),
            "root.absent",
        ),
        (
            gang("a", 1, endless("1").set("spec.restartPolicy", "Always")),
            "restartPolicy",
        ),
    ];
    for (wrapper, cause) in refused {
        let ran = check(wrapper);
        assert_eq!(ran.code, 1, "{ran:?}");
        assert_mentions(ran.err, &[cause]);
    }
    let input = t.queued(gang("a", 4, endless("1"))).to_string();
    assert_mentions(
        Ran::of(start_muster(&t.tenant(), &["check", "-f", "-"]), &input).ok(),
        &["you may not list nodes"],
    );
    let alone = Ran::of(
        start_muster(Path::new("/nonexistent"), &["check", "-f", "-"]),
        &input,
    );
    assert_mentions(&alone.err, &["checked without a cluster"]);
    assert_mentions(alone.ok(), &["cpu 4 in all"]);
    assert!(t.list(WRAPPER).is_empty());
}

#[test]
fn check_holds_spark_applications_against_their_queue_and_tries_an_executors_pod() {
    let t = scenario();
    let check = |work: Value| t.muster(&["check", "-f", "-"], &t.queued(work).to_string());
    let fits = format!("it can fit queue {},", t.queue);
    assert_mentions(
        check(kubeflow_spark("a")).ok(),
        &["the API server finds no error", &fits],
    );
    let invalid = kubeflow_spark("a").with(
        "spec.executor.tolerations",
        "[{key: a, operator: Exists, value: b}]",
    );
    let refused = [
        (
            kubeflow_spark("a").set("spec.executor.cores", 999),
            "it can never start: no node is large enough",
        ),
        (
            invalid.clone(),
            "item \"executors\": Pod \"a-executors\" is invalid: spec.tolerations",
        ),
        (
            wrapper("outer", [invalid]),
            "item \"a\": item \"executors\": Pod",
        ),
    ];
    for (work, cause) in refused {
        let ran = check(work);
        assert_eq!(ran.code, 1, "{ran:?}");
        assert_mentions(ran.err, &[cause]);
    }
}

#[test]
fn check_names_a_version_or_a_kind_that_is_not_served() {
    let t = scenario();
    let old = app_wrapper("a", [untracked(job("a", 1, endless("1")))])
        .set("apiVersion", V1BETA1.api_version);
    let ran = t.muster(&["check", "-f", "-"], &old.to_string());
    assert_mentions(
        &ran.err,
        &["serves AppWrapper as workload.codeflare.dev/v1beta2, and not as"],
    );
    assert!(ran.code == 1 && !ran.out.contains("it can fit"), "{ran:?}");
    let service = object(Kind::new("ray.io/v1", "RayService"), "a");
    let ran = t.muster(&["check", "--offline", "-f", "-"], &service.to_string());
    assert!(
        ran.code == 1 && ran.err.contains("Muster does not serve RayService.ray.io"),
        "{ran:?}"
    );
    t.muster(
        &["check", "--offline", "-f", "-"],
        &object(QUEUE, "root.a").set("spec", json!({})).to_string(),
    )
    .ok();
}

#[test]
fn converted_spark_applications_hold_their_executors() {
    let t = scenario();
    let spec = "{runtimeVersions: {sparkVersion: 4.2.0}, mainClass: Pi, jars: 'local:///pi.jar', \
                sparkConf: {spark.kubernetes.container.image: spark, spark.executor.instances: '1'}}";
    for (manifest, pod) in [
        (kubeflow_spark("a"), "a-driver"),
        (object(APACHE_SPARK, "b").with("spec", spec), "b-0-driver"),
    ] {
        let (wrapper, driver) = (converted(&t, manifest), t.driver(pod));
        let executor = driver.start(1).remove(0);
        assert_eq!(
            executor["metadata"]["labels"]["muster.dev/wrapper-uid"],
            wrapper.get().uid()
        );
        assert_eq!(millis(wrapper.reaches("Running").at("request.cpu")), 2000);
        driver.exit(0);
        wrapper.reaches("Completed");
    }
}

#[test]
fn converted_app_wrappers_run_to_their_ends() {
    let t = scenario();
    let codeflare = object(
        Kind::new("workload.codeflare.dev/v1beta2", "AppWrapper"),
        "b",
    );
    let codeflare = codeflare.set(
        "spec.components",
        json!([{"template": job("b", 2, endless("1"))}]),
    );
    for manifest in [
        app_wrapper("a", [tracked(job("a", 2, endless("1")), "Complete")]),
        codeflare,
    ] {
        let wrapper = converted(&t, manifest);
        assert_eq!(millis(wrapper.reaches("Running").at("request.cpu")), 2000);
        t.until_pods(2, is_running)
            .iter()
            .for_each(|pod| t.end_pod(pod, 0));
        wrapper.reaches("Completed");
    }
}

#[test]
fn a_converted_yunikorn_application_takes_its_pods() {
    let t = scenario();
    let spec = "{taskGroups: [{name: workers, minMember: 1, minResource: {cpu: 1}}], \
                schedulingPolicy: {parameters: {idleTimeout: '1'}}}";
    let wrapper = converted(&t, object(YUNIKORN, "a").with("spec", spec));
    let pod = t
        .plain_pod("one", endless("1"))
        .set(
            "metadata.labels",
            json!({"yunikorn.apache.org/app-id": format!("{}-a", t.namespace)}),
        )
        .with(
            "metadata.annotations",
            "{yunikorn.apache.org/task-group-name: workers}",
        )
        .with("spec.schedulingGates", "[{name: muster.dev/admission}]");
    t.create(pod);
    t.end_pod(&t.running_pods("pods", 1)[0], 0);
    wrapper.reaches("Completed");
}
