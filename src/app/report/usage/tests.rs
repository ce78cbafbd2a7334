use muster_api::Span;
use muster_api::testing::{seeded, yaml};
use proptest::prelude::*;

use super::Dimension::{Day, Flavor, Queue, User};
use super::*;
use crate::app::simulate::Reader;

const HISTORY: &str = "
at: '2030-01-03T00:00:00Z'
holdings: [{queue: root.a, user: ana, resources: {cpu: 2}}]
totals:
- {day: '2030-01-01T00:00:00Z', queue: root.a, user: ana, hours: {cpu: 10, memory: 3221225472}, lost: {cpu: 4}}
- {day: '2030-01-02T00:00:00Z', queue: root.a.x, user: bo, flavor: h100, hours: {cpu: 5}}
- {day: '2030-01-02T00:00:00Z', queue: root.ab, user: ana, hours: {cpu: 0.25}}
";

fn at(text: &str) -> Time {
    Time::try_from(format!("2030-01-{text}:00:00Z")).unwrap()
}

fn days(first: &str, last: &str) -> Scope {
    let [first_day, last_day] = [first, last].map(|day| at(&format!("{day}T00")));
    Scope {
        first_day,
        last_day,
        ..Scope::default()
    }
}

fn report(scope: Scope, by: &[Dimension]) -> Report {
    Report::new(&totals_until(&yaml(HISTORY), at("03T06")), scope, by)
}

#[test]
fn the_table_has_what_running_work_has_used_since_the_last_save() {
    let table = report(days("01", "03"), &[Queue, User, Flavor]).table();
    assert_eq!(
        Vec::from_iter(table.lines()),
        [
            "QUEUE      USER   FLAVOR   RESOURCE       HOURS   LOST",
            "root.a     ana    -        cpu            22.0    4.0",
            "root.a     ana    -        memory (GiB)   3.0     0",
            "root.a.x   bo     h100     cpu            5.0     0",
            "root.ab    ana    -        cpu            0.250   0",
        ]
    );
}

#[test]
fn a_period_has_both_of_its_ends_and_a_queue_those_below_it() {
    let scope = Scope {
        queue: Some("a".into()),
        ..days("02", "03")
    };
    let row = |day, hours| serde_json::json!({"day": day, "resource": "cpu", "unit": "", "hours": hours, "lostHours": 0.0});
    assert_eq!(
        report(scope, &[Day]).json(),
        serde_json::json!({"from": "2030-01-02", "to": "2030-01-03", "usage": [row("2030-01-02", 5.0), row("2030-01-03", 12.0)]})
    );
    let scope = Scope {
        user: Some("bo".into()),
        ..days("01", "01")
    };
    assert_eq!(report(scope, &[User]).rows, []);
}

fn csv_of(user: &str) -> String {
    let mut report = report(days("02", "02"), &[Day, User]);
    report.rows.truncate(1);
    report.rows[0].keys[1] = user.into();
    report.csv().unwrap()
}

#[test]
fn a_name_that_looks_like_a_formula_or_a_number_stays_text() {
    for (user, cell) in [
        ("ana@example.com", r#""ana@example.com""#),
        ("=1+1", r#""'=1+1""#),
        ("-a,\"b", r#""'-a,""b""#),
        ("\t@x", r#""' @x""#),
        ("108234234234234234234", r#""'108234234234234234234""#),
    ] {
        let line = format!(r#""2030-01-02",{cell},"cpu","",0.25,0"#);
        assert_eq!(csv_of(user).lines().nth(1), Some(line.as_str()));
    }
}

#[test]
fn a_trace_replays_each_attempt_that_was_not_evicted() {
    let run = |name: &str, [submitted, admitted, ended]: [&str; 3], more: &str| {
        let [submitted, admitted, ended] =
            [submitted, admitted, ended].map(|hour| at(&format!("01T{hour}")));
        yaml(&format!(
            "{{name: {name}, queue: root.default, user: ana, request: {{cpu: 3, pods: 2}}, \
             submitted: '{submitted}', admitted: '{admitted}', ended: '{ended}', {more}}}"
        ))
    };
    let groups = "groups: [{pods: 1, resources: {cpu: 1, pods: 1}}, {pods: 1, resources: {cpu: 2, pods: 1}}]";
    let runs = [
        run("a", ["01", "01", "02"], "outcome: Evicted"),
        run("b", ["02", "02", "03"], "outcome: Interrupted"),
        run("b", ["02", "04", "06"], groups),
        run("a", ["01", "03", "07"], "timeout: 5h"),
    ];
    let mut reader = Reader::new(None);
    let text = serde_saphyr::to_string(&trace(&runs, &days("01", "01"))).unwrap();
    reader.read("trace", &text).unwrap();
    reader
        .read("nodes", "nodes: [{allocatable: {cpu: 4}}]")
        .unwrap();
    let jobs = reader.finish().unwrap().jobs;
    let hours = |span: Span| span.as_hours() as u32;
    let seen = jobs.iter().map(|job| {
        let times = (hours(job.submit - Time::default()), hours(job.duration));
        (
            job.name.as_str(),
            job.user.as_str(),
            times,
            job.timeout.map(hours),
        )
    });
    assert_eq!(
        Vec::from_iter(seen),
        [
            ("a", "ana", (0, 4), Some(5)),
            ("b", "ana", (1, 1), None),
            ("b", "ana", (2, 2), None)
        ]
    );
    assert!(text.contains("cpu: 1500m"), "{text}");
    assert!(trace(&runs, &days("02", "03")).jobs.is_empty());
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_name_is_one_cell_that_starts_no_formula(user in "[\\x00-\\xff]{1,12}") {
        let text = csv_of(&user);
        let records = Vec::from_iter(csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap));
        prop_assert_eq!((records.len(), text.lines().count()), (1, 2));
        prop_assert!(records[0][1].starts_with(|first: char| first == '\'' || first.is_alphabetic()));
    }
}
