//! `muster simulate` as a user runs it. It needs no cluster.
#![cfg(test)]

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

const TWO_TEAMS: &str = include_str!("../samples/simulate/two-teams.yaml");

fn start(arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
    command
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/samples/simulate"))
        .arg("simulate")
        .args(arguments);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Its exit code, output and errors.
fn finish(mut child: Child, input: &[u8]) -> (i32, String, String) {
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn simulate(arguments: &[&str], input: &[u8]) -> String {
    let (code, output, errors) = finish(start(arguments), input);
    assert_eq!(code, 0, "{errors}");
    output
}

#[test]
fn the_docs_show_what_the_two_team_example_prints_and_draws() {
    let folder = tempfile::tempdir().unwrap();
    let svg = folder.path().join("timeline.svg");
    let table = simulate(&["two-teams.yaml", "--svg", svg.to_str().unwrap()], b"");
    assert!(
        include_str!("../docs/reference/simulate.md").contains(&table),
        "{table}"
    );
    assert!(std::fs::read_to_string(svg).unwrap() == include_str!("../docs/images/two-teams.svg"));
}

#[test]
fn by_default_an_owner_waits_for_borrowers_that_would_lose_much() {
    let patient = TWO_TEAMS.replace("{maxWait: 0s}", "{}");
    let output: Value =
        serde_json::from_str(&simulate(&["-", "-ojson"], patient.as_bytes())).unwrap();
    let total = &output["replays"][0]["total"];
    let speech = &output["replays"][0]["queues"]["root.speech"];
    assert_eq!(
        (&total["evictions"], &speech["waitSeconds"]["longest"]),
        (&json!(0), &json!(5400.0))
    );
}

#[test]
fn a_later_queue_replaces_an_earlier_one() {
    let change = "{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: root.speech}}";
    let output = simulate(&["two-teams.yaml", "-", "-o", "json"], change.as_bytes());
    let output: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(output["replays"][0]["total"]["evictions"], 0);
    assert_eq!(
        output["warnings"],
        json!(["<stdin>:1: this replaces the earlier Queue root.speech"])
    );
}

#[test]
fn files_from_windows_read_the_same() {
    let (plain, text) = (
        simulate(&["two-teams.yaml"], b""),
        format!("\u{feff}{}", TWO_TEAMS.replace('\n', "\r\n")),
    );
    assert_eq!(simulate(&["-"], text.as_bytes()), plain);
    assert_eq!(
        simulate(
            &["-"],
            &Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))
        ),
        plain
    );
}

#[test]
fn a_log_is_replayed_under_each_policy() {
    let arguments = [
        "cluster.yaml",
        "log.swf",
        "--swf-queue=group",
        "--policy=strict",
        "--policy=Backfill",
        "-ojson",
    ];
    let output: Value = serde_json::from_str(&simulate(&arguments, b"")).unwrap();
    assert_eq!(output["skipped"], json!({"cancelled before it started": 1}));
    for (index, policy) in ["Strict", "Backfill"].into_iter().enumerate() {
        let replay = &output["replays"][index];
        assert_eq!(replay["policy"], policy);
        assert_eq!(replay["queues"]["root.group-2"]["killed"], 1);
        assert_eq!(replay["stuck"][0]["reason"], "QueueMaxReached");
    }
}

#[test]
fn bad_input_fails_with_its_place_and_prints_no_report() {
    let (code, output, errors) = finish(start(&["-"]), b"nodes:\n- allocatable: {cpu: lots}\n");
    assert_eq!((code, output.as_str()), (1, ""));
    assert!(
        errors
            .starts_with("error: <stdin>:2: nodes[0].allocatable.cpu: \"lots\" is not a quantity"),
        "{errors}"
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child = start(&["-"]);
    drop(child.stdout.take());
    assert_eq!(
        finish(child, TWO_TEAMS.as_bytes()),
        (0, String::new(), String::new())
    );
}

/// The report on these jobs, for two teams that are each guaranteed half of two nodes, and reclaim at once.
fn halves(jobs: &str) -> Value {
    let queue = |name| json!({"apiVersion": "muster.dev/v1alpha1", "kind": "Queue", "metadata": {"name": name}, "spec": {"guaranteed": {"cpu": 4}, "preemption": {"maxWait": "0s"}}});
    let (red, blue) = (queue("root.red"), queue("root.blue"));
    let trace = format!(
        "{red}\n---\n{blue}\n---\nnodes: [{{count: 2, allocatable: {{cpu: 4}}}}]\njobs: {jobs}"
    );
    serde_json::from_str::<Value>(&simulate(&["-", "-ojson"], trace.as_bytes())).unwrap()["replays"]
        [0]
    .take()
}

#[test]
fn short_jobs_of_an_owner_evict_a_long_borrower_only_a_few_times() {
    let replay = halves(
        "[{queue: red, pods: 2, resources: {cpu: 4}, duration: 3h},
          {queue: blue, submit: 100m, repeat: 50, every: 100m, resources: {cpu: 1}, duration: 2m}]",
    );
    assert_eq!(
        (&replay["total"]["completed"], &replay["total"]["evictions"]),
        (&json!(51), &json!(2))
    );
}

#[test]
fn a_gang_that_gives_way_to_another_team_does_not_hold_up_its_own() {
    let replay = halves(
        "[{queue: blue, repeat: 200, every: 20m, resources: {cpu: 1}, duration: 25m},
          {queue: red, submit: 10m, pods: 2, resources: {cpu: 4}, duration: 5m},
          {queue: red, submit: 90m, repeat: 30, every: 45m, resources: {cpu: 1}, duration: 1h}]",
    );
    assert_eq!(replay["total"]["completed"], 231);
    assert_eq!(
        replay["queues"]["root.red"]["waitSeconds"]["p95"], 0.0,
        "{replay:#}"
    );
}
