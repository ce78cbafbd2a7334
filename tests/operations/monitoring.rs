//! Metrics, logs and events of real work, and the files for Prometheus and Grafana.

use std::convert::identity;
use std::fs;
use std::process::Command;

use crate::harness::*;
use crate::replica::Replica;
use crate::scenario;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn work_shows_in_metrics_json_logs_and_events() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let muster = Replica::ready(&t, identity, &["--log-format=json"]);
    let spark = t.submit(kubeflow_spark("pi"));
    let driver = t.driver("pi-driver");
    driver.start(1);
    let waiting = t.submit(gang("late", 1, script("1", "exit 3")));
    waiting.waits("QueueMaxReached", &[]);
    let has = |lines: &[&str]| {
        let lines = Vec::from_iter(
            lines
                .iter()
                .map(|line| line.replace('Q', &format!("queue=\"{}\"", t.queue))),
        );
        muster.until(
            "/metrics",
            200,
            &Vec::from_iter(lines.iter().map(String::as_str)),
        )
    };
    has(&[
        r#"queue_usage{Q,resource="cpu"} 2.0"#,
        r#"wrappers{api="Wrapper.muster.dev",Q,state="Pending"} 1"#,
    ]);

    driver.exit(0);
    spark.until(|record| record["state"] == "Completed");
    waiting.fails("ItemFailed", &[]);
    has(&[
        r#"queue_usage{Q,resource="cpu"} 0.0"#,
        r#"admissions_total{Q} 2"#,
        r#"wait_seconds_count{Q} 2"#,
        r#"spark_applications_total{api="SparkApplication.sparkoperator.k8s.io",Q,result="Completed"} 1"#,
        r#"spark_executors_total{Q,result="Stopped"} 1"#,
        r#"wrappers_finished_total{api="Wrapper.muster.dev",Q,result="Failed"} 1"#,
        r#"api_requests_total{method="POST",code="2xx"}"#,
    ]);

    let events = t.lab.wait("three events", || {
        let query = [
            "get",
            "events",
            "--field-selector=involvedObject.kind=Wrapper",
            "--no-headers",
        ];
        let events = t.kubectl(&query, "")?;
        if events.lines().count() == 3 {
            Ok(events)
        } else {
            Err(events)
        }
    });
    assert_mentions(
        events,
        &[
            "Waiting",
            "QueueMaxReached: ",
            "attempt 1 was admitted",
            "Warning",
            "ItemFailed: ",
        ],
    );
    let log: Vec<Value> = muster
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(log.iter().any(|line| line["name"] == "late"
        && line["message"] == "Failed"
        && line["level"] == "INFO"));
}

fn promtool(arguments: &[&str]) {
    let found = Command::new(format!("{PROJECT}/tests/lab/cluster"))
        .args(["tool", "promtool"])
        .output()
        .unwrap();
    let output = Command::new(String::from_utf8(found.stdout).unwrap().trim())
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
#[ignore = "needs root on Debian, to get promtool"]
fn promtool_accepts_the_alerts_and_every_query_of_the_dashboard() {
    let folder = format!("{PROJECT}/charts/muster/monitoring");
    let dashboard = yaml(&fs::read_to_string(format!("{folder}/dashboard.json")).unwrap());
    let queries = dashboard
        .list("panels")
        .iter()
        .flat_map(|panel| panel.list("targets"));
    let rule = |(index, query): (usize, &Value)| json!({"record": format!("query{index}"), "expr": query.text("expr").replace("$__rate_interval", "5m")});
    let (rules, file) = (
        Vec::from_iter(queries.enumerate().map(rule)),
        tempfile::NamedTempFile::new().unwrap(),
    );
    assert!(rules.len() > 10);
    fs::write(
        &file,
        json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string(),
    )
    .unwrap();
    promtool(&[
        "check",
        "rules",
        &format!("{folder}/alerts.yaml"),
        file.path().to_str().unwrap(),
    ]);
}
