use std::collections::BTreeSet;

use muster_api::crd::Names;
use muster_api::testing::{amounts, yaml};
use muster_api::{Span, Time, WrapperSpec, WrapperStatus};
use muster_workload::testing::raw;
use muster_workload::view::Pod;

use super::Metrics;
use super::gauges::Gauges;

const SPARK: Names = Names {
    kind: "SparkApplication",
    ..WrapperSpec::NAMES
};

fn executor(status: &str) -> Pod {
    let labels = "{spark-role: executor, muster.dev/wrapper-uid: w}";
    let metadata = format!("{{labels: {labels}, annotations: {{muster.dev/queue: root.a}}}}");
    Pod::read(
        &raw(&format!(
            "{{metadata: {metadata}, spec: {{}}, status: {{{status}}}}}"
        )),
        None,
    )
    .unwrap()
}

/// The metrics after a little of everything.
pub(super) fn sample() -> (Metrics, Gauges) {
    let (metrics, mut dispatcher) = (Metrics::default(), muster_dispatch::Dispatcher::default());
    let spec = r#"{max: {cpu: 1500m, 'odd"name': 1}, guaranteed: {memory: 1Ki}, maxRunning: 3, budget: {period: 1d, hours: {cpu: 9}}}"#;
    dispatcher.set_queue("root.a", Some(Ok(yaml(spec))));
    let spec = "{max: {cpu@odd: 1}, flavors: [{name: h100, guaranteed: {gpu: 2}, max: {gpu: 4}}, {name: spot}]}";
    dispatcher.set_queue("root.b", Some(Ok(yaml(spec))));
    for (amount, flavor) in [("{cpu: 1, gpu: 3}", "h100"), ("cpu: 2", "made-up")] {
        let held = dispatcher.queues().usage("root.b").clone();
        let usage = [held, amounts(amount).charged_in(Some(flavor))];
        dispatcher.raise_account("root.b", &usage.into_iter().sum(), 1);
    }
    dispatcher.set_out_of_stock("spot", Time::default() + Span::seconds(600));
    let node = "{metadata: {name: a}, status: {allocatable: {cpu: 4}, conditions: [{type: Ready, status: 'True'}]}}";
    dispatcher.set_node(
        &"a".into(),
        muster_workload::view::Node::read(&raw(node)).ok(),
    );
    let queues = dispatcher.queues();
    let life = [
        "Pending, since: '1970-01-01T00:00:00Z'",
        "Starting, attempt: 1, since: '1970-01-01T00:00:30Z'",
        "Running, attempt: 1, since: '1970-01-01T00:00:35Z'",
        "Failed, attempt: 1, reason: Preempted",
    ];
    let life =
        life.map(|record| yaml::<WrapperStatus>(&format!("{{queue: root.a, state: {record}}}")));
    life.windows(2)
        .for_each(|pair| metrics.record_changed(&SPARK, queues, &pair[0], &pair[1]));
    let running = executor("phase: Running");
    for end in [
        "phase: Running",
        "phase: Failed",
        "phase: Succeeded",
        "phase: Failed, reason: NodeShutdown",
    ] {
        metrics.pod_changed(queues, &running, Some(&executor(end)));
        metrics.pod_changed(queues, &executor(end), None);
    }
    metrics.replied(&http::Method::PUT, Some(409));
    metrics.watch_failed("pods");

    let mut gauges = Gauges::of_process(true, true, true, [&SPARK].into_iter());
    let in_unknown_queue = yaml("{state: Pending, queue: root.made-up, reason: QueueNotFound}");
    gauges.count_queues(queues);
    let used = (
        yaml("{queue: root.a, user: ana}"),
        yaml("{hours: {cpu: 3}, lost: {cpu: 1}}"),
    );
    gauges.count_usage(&dispatcher, &[used].into(), Time::default());
    gauges.count_wrappers(
        queues,
        [(&SPARK, &in_unknown_queue)].into_iter(),
        Time::default() + Span::seconds(90),
    );
    (metrics, gauges)
}

fn scrape() -> String {
    let (metrics, gauges) = sample();
    metrics.render(&gauges).unwrap()
}

pub(super) fn names_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("muster_"))
        .collect()
}

#[test]
fn each_thing_is_counted_once_in_base_units_under_labels_that_no_tenant_chooses() {
    let scrape = scrape();
    for line in [
        r#"muster_admissions_total{queue="root.a"} 1"#,
        r#"muster_wait_seconds_sum{queue="root.a"} 30.0"#,
        r#"muster_start_seconds_sum{queue="root.a"} 5.0"#,
        r#"muster_evictions_total{queue="root.a",reason="Preempted"} 1"#,
        r#"muster_spark_applications_total{api="SparkApplication.muster.dev",queue="root.a",result="Failed"} 1"#,
        r#"muster_queue_max{queue="root.a",resource="cpu"} 1.5"#,
        r#"muster_queue_max{queue="root.a",resource="odd\"name"} 1.0"#,
        r#"muster_queue_guaranteed{queue="root.a",resource="memory"} 1024.0"#,
        r#"muster_queue_usage{queue="root.a",resource="cpu"} 0.0"#,
        r#"muster_queue_usage{queue="root.b",resource="cpu"} 3.0"#,
        r#"muster_flavor_usage{queue="root.b",flavor="h100",resource="gpu"} 3.0"#,
        r#"muster_flavor_usage{queue="root.b",flavor="h100",resource="cpu"} 1.0"#,
        r#"muster_flavor_usage{queue="root.b",flavor="spot",resource="cpu"} 0.0"#,
        r#"muster_flavor_max{queue="root.b",flavor="h100",resource="gpu"} 4.0"#,
        r#"muster_flavor_guaranteed{queue="root.b",flavor="h100",resource="gpu"} 2.0"#,
        r#"muster_flavor_out_of_stock{flavor="h100"} 0.0"#,
        r#"muster_flavor_out_of_stock{flavor="spot"} 1.0"#,
        r#"muster_longest_wait_seconds{queue="unknown"} 90.0"#,
    ] {
        assert!(
            scrape.lines().any(|known| known == line),
            "{line} is not in {scrape}"
        );
    }
    for result in ["Stopped", "Failed", "Completed", "Lost"] {
        assert!(
            scrape.contains(&format!(
                "executors_total{{queue=\"root.a\",result=\"{result}\"}} 1\n"
            )),
            "{scrape}"
        );
    }
    assert!(!scrape.contains("made-up") && !scrape.contains('@'));
    assert!(!scrape.contains(r#"queue="root.a",flavor"#));
}

#[test]
fn the_dashboard_and_the_alerts_name_only_series_that_exist() {
    let scrape = scrape();
    let series = Vec::from_iter(scrape.lines().filter(|line| !line.starts_with('#'))).join(" ");
    let dashboard = include_str!("../../../charts/muster/monitoring/dashboard.json");
    let queried = &names_in(dashboard)
        | &names_in(include_str!(
            "../../../charts/muster/monitoring/alerts.yaml"
        ));
    assert!(queried.len() > 10);
    assert_eq!(&queried - &names_in(&series), BTreeSet::new());
}
