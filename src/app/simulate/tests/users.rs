//! Users, learned run times and estimates.

use super::*;

fn replayed(text: &str, options: Options) -> Replayed {
    let scenario = scenario(text);
    let history = crate::app::simulate::replay(&scenario, options).unwrap();
    Replayed {
        report: Report::new(&scenario, &history),
        scenario,
        history,
    }
}

/// `wide` waits for `long`. Only what was learned from the first two jobs says that `short-2` will not delay it.
const BLIND: &str = "jobs:
- {name: short-1, user: ana, duration: 10m, resources: {cpu: 1}}
- {name: long-1, user: ben, duration: 5h, resources: {cpu: 3}}
- {name: long-2, user: ben, submit: 6h, duration: 5h, resources: {cpu: 3}}
- {name: wide, user: cy, submit: 7h, duration: 1h, resources: {cpu: 4}}
- {name: short-2, user: ana, submit: 8h, duration: 10m, resources: {cpu: 1}}
";

#[test]
fn a_job_without_a_timeout_is_backfilled_by_what_was_learned() {
    let text = format!("{FOUR_CPUS}{BLIND}");
    let starts = [false, true].map(|no_learning| {
        let all = replayed(
            &text,
            Options {
                no_learning,
                ..Options::default()
            },
        );
        ["wide", "short-2"].map(|name| all.runs(name))
    });
    assert_eq!(starts[0], ["11h-12h Completed", "8h-8h10m Completed"]);
    assert_eq!(starts[1], ["11h-12h Completed", "12h-12h10m Completed"]);
}

#[test]
fn a_true_length_changes_nothing_before_its_end() {
    let text = format!("{FOUR_CPUS}{BLIND}");
    let longer = text.replace("submit: 8h, duration: 10m", "submit: 8h, duration: 9h");
    let all = replayed(&longer, Options::default());
    assert_eq!(all.runs("short-2"), "8h-17h Completed");
}

#[test]
fn a_single_job_goes_before_the_rest_of_a_sweep_of_500() {
    let jobs = "jobs:
- {name: sweep, user: ana, repeat: 500, duration: 1h, resources: {cpu: 1}}
- {name: single, user: ben, submit: 90m, duration: 1h, resources: {cpu: 1}}";
    let all = replayed(&format!("{FOUR_CPUS}{jobs}"), Options::default());
    assert_eq!(all.runs("single"), "2h-3h Completed");
    assert_eq!(all.report.users["ben"].wait_seconds.unwrap().mean, 1800.0);
}

#[test]
fn the_report_says_how_good_the_estimates_were() {
    let jobs = "jobs:
- {name: first, duration: 1h, timeout: 3h, resources: {cpu: 4}}
- {name: second, submit: 1m, duration: 1h, resources: {cpu: 4}}";
    let options = Options {
        estimates: true,
        ..Options::default()
    };
    let estimates = replayed(&format!("{FOUR_CPUS}{jobs}"), options)
        .report
        .estimates
        .unwrap();
    assert_eq!([estimates.waited, estimates.started_by_estimate], [1, 1]);
    assert_eq!(estimates.early_seconds.unwrap().mean, 7200.0);
}
