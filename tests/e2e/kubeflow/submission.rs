//! What is booked and created for an application, and what its clients see on the way.

use super::{attempts, pi, shows, states};
use crate::harness::*;
use crate::{exclusive, scenario};

#[test]
fn an_application_runs_with_the_names_labels_status_and_events_that_clients_know() {
    let t = exclusive::scenario();
    let applications = t.record(KUBEFLOW_SPARK);
    let labels = json!({"team": "a", "app.kubernetes.io/instance": "argo"});
    t.submit(pi("executor: {instances: 2}").set("metadata.labels", labels));
    let driver = t.driver("pi-driver");
    let executors = driver.start(2);
    let running = |app: &Value| {
        executors
            .iter()
            .all(|pod| app["status"]["executorState"][pod.name()] == "RUNNING")
    };
    let status = t.until(KUBEFLOW_SPARK, "pi", running)["status"].take();
    assert_eq!(
        (status.text("driverInfo.podName"), attempts(&status)),
        ("pi-driver", (1, 1))
    );
    assert_eq!(
        driver.pod.text("spec.containers.0.name"),
        "spark-kubernetes-driver"
    );
    for pod in [&driver.pod, &executors[0]] {
        assert_eq!(
            pod.label("spark-app-selector"),
            status["sparkApplicationId"]
        );
        assert_eq!(
            pod.label("sparkoperator.k8s.io/submission-id"),
            status["submissionID"]
        );
        let inherited = [
            "sparkoperator.k8s.io/app-name",
            "team",
            "app.kubernetes.io/instance",
        ];
        assert_eq!(inherited.map(|key| pod.label(key)), ["pi", "a", ""]);
    }
    let table = t
        .kubectl(&["get", "sparkapplications.sparkoperator.k8s.io"], "")
        .unwrap();
    assert_mentions(
        table,
        &["STATUS", "WRAPPER", "RUNNING", "Running", &t.queue],
    );

    driver.exit(0);
    let status = shows(&t, "pi", "COMPLETED");
    assert!(status.time("terminationTime") >= status.time("lastSubmissionAttemptTime"));
    assert_eq!(status["executorState"][executors[0].name()], "COMPLETED");
    let mut seen = states(&applications);
    seen.retain(|state| state != "SUCCEEDING");
    assert_eq!(seen, ["SUBMITTED", "RUNNING", "COMPLETED"]);
    t.until_usage("{}");
    t.lab.wait("the events", || {
        let events = Value::from(t.list(Kind::new("v1", "Event"))).to_string();
        let reasons = [
            "ApplicationAdded",
            "ApplicationSubmitted",
            "DriverRunning",
            "ExecutorRunning",
            "ApplicationCompleted",
        ];
        reasons
            .iter()
            .find(|reason| !events.contains(&format!("Spark{reason}")))
            .map_or(Ok(()), |r| Err(format!("no {r}")))
    });
}

#[test]
fn of_ten_applications_in_room_for_ten_pods_five_run_and_five_wait_with_no_pod() {
    let t = scenario();
    t.set_queue("max: {cpu: 10}");
    let (pods, applications) = (t.record(POD), t.record(KUBEFLOW_SPARK));
    let all: Vec<_> = (0..10)
        .map(|n| t.submit(kubeflow_spark(&format!("app-{n}"))))
        .collect();
    for wave in [0..5, 5..10] {
        let drivers: Vec<_> = wave
            .clone()
            .map(|n| t.driver(&format!("app-{n}-driver")))
            .collect();
        drivers.iter().for_each(|driver| drop(driver.start(1)));
        for waiting in &all[wave.end..] {
            waiting.waits("QueueMaxReached", &[]);
            assert_eq!(waiting.get().at("status.driverInfo"), &json!({}));
        }
        t.until_pods(10, is_live);
        drivers.iter().for_each(|driver| driver.exit(0));
    }
    (0..10).for_each(|n| drop(shows(&t, &format!("app-{n}"), "COMPLETED")));
    assert_eq!(pods.most_live(), 10);
    let changes = applications.changes();
    let mut queued = changes
        .iter()
        .map(|c| &c.object["status"])
        .filter(|s| s.text("wrapper.state") == "Pending");
    assert!(queued.all(|status| status.text("applicationState.state") == "SUBMITTED"));
}

#[test]
fn python_with_2g_books_the_2867_mebibytes_that_spark_requests() {
    let t = scenario();
    let spec = "{type: Python, mainApplicationFile: 'local:///pi.py', driver: {memory: 2g}, executor: {memory: 2g}}";
    let app = t.submit(pi(spec));
    let driver = t.driver("pi-driver");
    t.until_usage("{cpu: 2, memory: 5734Mi, pods: 2}");
    for pod in [&driver.pod, &driver.start(1)[0]] {
        assert_eq!(
            pod.text("spec.containers.0.resources.requests.memory"),
            "2867Mi"
        );
    }
    assert!(
        app.runs_attempt(1)
            .item("executors")
            .at("taskGroups.0.observedRequest")
            .is_null()
    );
}

#[test]
fn spark_defaults_of_a_config_map_that_comes_late_apply_beneath_spark_conf() {
    let t = scenario();
    let app = t.submit(pi("{sparkConfigMap: conf, sparkConf: {spark.a: own}}"));
    app.waits("InputMissing", &["conf"]);
    let defaults = "spark.a default\nspark.b default\nspark.executor.instances 3";
    t.create(object(CONFIG_MAP, "conf").set(
        "data",
        json!({"spark-defaults.conf": defaults, "log4j2.properties": "x"}),
    ));
    let driver = t.driver("pi-driver");
    assert_eq!(
        [driver.property("spark.a"), driver.property("spark.b")],
        ["own", "default"]
    );
    assert_eq!(driver.files["log4j2.properties"], "x");
    assert_eq!(
        app.record()
            .item("executors")
            .number("taskGroups.0.minMember"),
        3
    );
}

#[test]
fn packages_are_left_to_a_driver_that_has_a_writable_ivy_folder() {
    let t = scenario();
    t.submit(pi("deps: {packages: ['no.such:package:1.0']}"));
    let driver = t.driver("pi-driver");
    assert_eq!(
        driver.property("spark.jars.packages"),
        "no.such:package:1.0"
    );
    let mounts = driver.pod.list("spec.containers.0.volumeMounts");
    let mount = mounts
        .iter()
        .find(|mount| mount["mountPath"] == driver.property("spark.jars.ivy"))
        .unwrap();
    let volume = driver
        .pod
        .list("spec.volumes")
        .iter()
        .find(|volume| volume["name"] == mount["name"])
        .unwrap();
    assert!(volume["emptyDir"].is_object() && mount["readOnly"] != true);
}

#[test]
fn pods_get_no_variables_for_the_services_that_finished_applications_leave() {
    let t = scenario();
    t.submit(pi("{}"));
    let driver = t.driver("pi-driver");
    for pod in [&driver.pod, &driver.ask_for(1)[0]] {
        assert_eq!(pod.at("spec.enableServiceLinks"), false);
    }
}

#[test]
fn the_api_server_accepts_pods_with_the_fields_that_once_needed_a_webhook() {
    let t = scenario();
    let role = yaml(
        "{env: [{name: A, value: b}], envFrom: [{configMapRef: {name: x}}], configMaps: [{name: a.b, path: /a}], \
         secrets: [{name: key, path: /key, secretType: GCPServiceAccount}], tolerations: [{operator: Exists}], \
         volumeMounts: [{name: data, mountPath: /d}], \
         podSecurityContext: {runAsUser: 185}, securityContext: {runAsNonRoot: true}, \
         dnsConfig: {searches: [a]}, hostAliases: [{ip: 10.1.1.1, hostnames: [h]}], shareProcessNamespace: true, \
         lifecycle: {preStop: {sleep: {seconds: 1}}}, ports: [{name: own, protocol: TCP, containerPort: 9}], \
         sidecars: [{name: logs, image: logs, resources: {requests: {cpu: 500m}}}], \
         initContainers: [{name: init, image: init}], terminationGracePeriodSeconds: 7}",
    );
    let spec = "{volumes: [{name: data, emptyDir: {}}], hadoopConfigMap: hadoop, monitoring: \
                {exposeDriverMetrics: true, exposeExecutorMetrics: true, prometheus: {jmxExporterJar: /jmx.jar}}}";
    let app = t.submit(
        pi(spec)
            .set("spec.driver", role.clone())
            .set("spec.executor", role),
    );
    let driver = t.driver("pi-driver");
    for pod in [&driver.pod, &driver.start(1)[0]] {
        assert_eq!(
            (
                pod.text("spec.containers.1.name"),
                pod.number("spec.terminationGracePeriodSeconds")
            ),
            ("logs", 7)
        );
        assert_mentions(
            pod,
            &[
                "/etc/hadoop/conf",
                "pi-prom-conf",
                "prometheus.io/scrape",
                "jmx-exporter",
            ],
        );
    }
    let record = app.runs_attempt(1);
    assert_eq!(
        (millis(record.at("request.cpu")), record.list("warnings")),
        (3000, &[][..])
    );
    assert!(t.get(CONFIG_MAP, "pi-prom-conf")["data"]["prometheus.yaml"].is_string());
}

#[test]
fn batch_scheduler_options_give_queue_and_priority_and_editing_them_reruns_nothing() {
    let t = scenario();
    let queue = t.child_queue("spark", "maxRunning: 1");
    t.given(object(PRIORITY_CLASS, &t.namespace).set("value", 100));
    let submit = |name| {
        t.submit(kubeflow_spark(name).set("spec.batchSchedulerOptions.queue", queue.as_str()))
    };
    let urgent = format!(
        "batchSchedulerOptions: {{priorityClassName: {}}}",
        t.namespace
    );
    let first = submit("first");
    let driver = t.driver("first-driver");
    let (second, third) = (submit("second"), submit("third"));
    for edited in [&first, &third] {
        edited.set_spec(&urgent);
        edited.until(|record| record["observedGeneration"] == 2);
    }
    driver.exit(0);
    assert_eq!(attempts(&shows(&t, "first", "COMPLETED")), (1, 1));
    t.driver("third-driver");
    assert_eq!(second.waits("QueueMaxRunningReached", &[])["queue"], queue);
}
