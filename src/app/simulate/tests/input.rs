use muster_api::testing::amounts;
use muster_api::{Span, Time};

use super::{FOUR_CPUS, queue, scenario, try_scenario};

const JOB: &str = "jobs: [{resources: {cpu: 1}, duration: 1h}]\n";

#[test]
fn a_node_reads_the_same_however_it_was_saved() {
    let forms = [
        "apiVersion: v1\r\nkind: Node\r\nmetadata:\r\n  name: a\r\n  labels:\r\nstatus:\r\n  capacity:\r\n    cpu: 8\r\n",
        r#"{"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"},
            "status": {"allocatable": {"cpu": "8000m", "pods": "110"}}}]}"#,
        "---\n# none\n---\nitems:\n- {apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 010}}}\n\
         apiVersion: v1\nkind: List",
        "x-size: &size {allocatable: {cpu: 8.0}}\nnodes: [{<<: *size, count: 1}]",
    ];
    for form in forms {
        let read = scenario(&format!("{form}\n---\n{JOB}"));
        assert_eq!(
            (read.capacity(), read.warnings),
            (amounts("{cpu: 8, pods: 110}"), vec![]),
            "{form}"
        );
    }
}

#[test]
fn an_error_names_the_file_the_line_and_the_field() {
    let job = |fields: &str| format!("jobs:\n- resources: {{cpu: 1}}\n  duration: 1h\n  {fields}");
    let cases = [
        (
            job("submit: 90"),
            "in.yaml:4: jobs[0].submit: \"90\" is not a duration such as",
        ),
        (job("pods: 0"), "in.yaml:4: jobs[0].pods: invalid value"),
        (
            job("pods: 20001"),
            "in.yaml:4: jobs[0].pods: a job may have at most 20000 pods",
        ),
        (
            job("pods: 2\n  maxPods: 1"),
            "in.yaml:5: jobs[0].maxPods: must be at least pods",
        ),
        (
            job("timeuot: 1h"),
            "in.yaml:4: jobs[0].timeuot: unknown field `timeuot`, expected one of",
        ),
        (
            job("topology: {key: a, mod: b}"),
            "in.yaml:4: jobs[0].topology.mod: unknown field",
        ),
        (job("every: 1m"), "in.yaml:4: jobs[0].every: needs repeat"),
        (
            job("repeat: 4000000000"),
            "in.yaml:4: jobs[0].repeat: a trace may have at most",
        ),
        (
            job("groups: []"),
            "in.yaml:2: jobs[0].resources: the job has groups",
        ),
        (
            job("duration: 2h"),
            "in.yaml:4: jobs[0].duration: it is already on line 3",
        ),
        (
            "jobs:\n- duration: 1h".into(),
            "in.yaml:2: jobs[0]: missing field `resources`",
        ),
        ("\njob: []".into(), "in.yaml:2: job: unknown field"),
        (
            "nodes:\n- allocatable:\n    memory: 4GB".into(),
            "in.yaml:3: nodes[0].allocatable.memory: \"4GB\" is not",
        ),
        (
            "kind: Node\napiVersion: v1\nmetadata: {name: a}".into(),
            "in.yaml:1: status.allocatable: is missing",
        ),
        (
            queue("root.a", "{}") + &queue("b", "{}"),
            "in.yaml:3: metadata.name: a queue's name is its path",
        ),
        (
            queue("root", "{policy: {name: Fifo}}"),
            "in.yaml:1: spec.policy.name: expected Backfill",
        ),
        (
            "{apiVersion: v1, kind: node}".into(),
            "there are no nodes: add Node manifests, or a document with a list of nodes\n  in.yaml:1: node is ignored",
        ),
        (FOUR_CPUS.into(), "there are no jobs"),
    ];
    for (text, expected) in cases {
        let error = try_scenario(&text).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}\n{text}");
    }
}

#[test]
fn what_has_no_effect_is_reported() {
    let other = "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue}\n---\n";
    let first = queue(
        "root.a",
        "{guarantee: {}, namespaceSelector: {matchLabels: {a: b}}, timeouts: {start: 1m}}",
    );
    let second = queue("root.a", "{max: {cpu: 1}, guaranteed: {cpu: 2}}");
    assert_eq!(
        scenario(&[&first, &second, other, other, FOUR_CPUS, JOB].concat()).warnings,
        [
            "in.yaml:1: spec.guarantee: ignored: a Queue has no such field",
            "in.yaml:3: this replaces the earlier Queue root.a",
            "in.yaml:5: Queue.scheduling.volcano.sh is ignored: only Node and Queue.muster.dev are read (2 times in all)",
            "in.yaml:1: spec.namespaceSelector: ignored: jobs have no namespace",
            "in.yaml:1: spec.timeouts.start: ignored: pods start and stop at once",
            "queue root.a: guaranteed cpu 2 is above its own max of 1",
        ]
    );
}

#[test]
fn random_jobs_follow_their_distributions_and_their_seed() {
    let draw = |more: &str| {
        let stream = "count: 4000, every: 1m, pods: {1: 3, 2: 0, 8: 1}, resources: {}, duration: {min: 1m, max: 100m}";
        scenario(&format!("{FOUR_CPUS}random: [{{{stream}, {more}}}]")).jobs
    };
    let jobs = draw("overestimate: {min: 2, max: 3}");
    let near = |value: usize, expected: usize| {
        assert!(value.abs_diff(expected) < expected / 10, "{value}")
    };
    near(jobs.iter().filter(|job| job.pods() == 8).count(), 1000);
    near(
        jobs.iter()
            .filter(|job| job.duration < Span::seconds(600))
            .count(),
        2000,
    );
    near(
        (jobs[3999].submit - Time::default()).as_millis() as usize / 60_000,
        4000,
    );
    assert!(
        jobs.iter()
            .all(|job| job.pods() != 2 && job.timeout >= Some(job.duration.times(2)))
    );
    let [last, again, other] =
        [&jobs, &draw("seed: 0"), &draw("seed: 1")].map(|jobs| jobs[3999].submit);
    assert!(last == again && last != other);
}
