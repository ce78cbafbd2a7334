//! Reports as text. With several policies, each subject has one row for each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Table, presets};
use muster_api::{PODS, Resources};

use super::{brief, counted, percent, printable};
use crate::app::simulate::report::{Estimates, Figures, Report, Stuck, Utilisation, Waits};
use crate::app::simulate::scenario::Scenario;

const WAITS: [&str; 4] = ["MEAN", "MEDIAN", "P95", "LONGEST"];
const LISTED_USERS: usize = 10;

/// A row's subject, its policy and its cells.
type Row<'a> = (String, &'a str, Vec<String>);

fn section<'a>(
    title: &str,
    subject: &str,
    header: &[&str],
    rows: impl Iterator<Item = Row<'a>>,
) -> String {
    let rows: Vec<_> = rows.collect();
    let compares = rows.iter().any(|row| row.1 != rows[0].1);
    let mut table = Table::new();
    let names = [subject].into_iter().chain(compares.then_some("POLICY"));
    table
        .load_style(presets::NOTHING)
        .set_header(Vec::from_iter(
            names.chain(header.iter().copied()).map(printable),
        ));
    for (index, (subject, policy, cells)) in rows.iter().enumerate() {
        let is_repeated = index > 0 && rows[index - 1].0 == *subject;
        let names = [if is_repeated { "" } else { subject }]
            .into_iter()
            .chain(compares.then_some(*policy));
        table.add_row(Vec::from_iter(
            names.chain(cells.iter().map(String::as_str)).map(printable),
        ));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        if index > usize::from(compares) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    format!("\n{title}\n{}\n", table.trim_fmt())
}

/// Each queue under each policy, and then the total unless one queue has it all.
fn by_queue(
    reports: &[Report],
    cells: impl Fn(&Figures) -> Vec<String>,
) -> impl Iterator<Item = Row<'_>> {
    let (queues, mut rows) = (&reports[0].queues, Vec::new());
    for queue in queues.keys() {
        rows.extend(
            reports
                .iter()
                .map(|report| (queue.clone(), &*report.policy, cells(&report.queues[queue]))),
        );
    }
    if queues.len() > 1 {
        rows.extend(
            reports
                .iter()
                .map(|report| ("total".into(), &*report.policy, cells(&report.total))),
        );
    }
    rows.into_iter()
}

fn waits(waits: Option<Waits>) -> Vec<String> {
    let known = waits.map(|waits| [waits.mean, waits.median, waits.p95, waits.longest].map(brief));
    known.map_or(vec!["-".into(); WAITS.len()], Vec::from)
}

fn jobs(reports: &[Report]) -> String {
    let header = [
        "JOBS",
        "COMPLETED",
        "KILLED",
        "STUCK",
        "EVICTIONS",
        "PODS TAKEN BACK",
    ];
    let cells = |of: &Figures| {
        let stuck = of.never_started + of.never_restarted;
        [
            of.jobs,
            of.completed,
            of.killed,
            stuck,
            of.evictions,
            of.pods_taken_back,
        ]
        .map(|n| n.to_string())
        .into()
    };
    section("Jobs", "QUEUE", &header, by_queue(reports, cells))
}

fn utilisation(reports: &[Report]) -> String {
    let end = |report: &Report| match reports.len() {
        1 => brief(report.until_seconds),
        _ => format!("{} {}", report.policy, brief(report.until_seconds)),
    };
    let (from, ends) = (
        brief(reports[0].from_seconds),
        Vec::from_iter(reports.iter().map(end)).join(", "),
    );
    let title = format!("Utilisation, from the first submission ({from}) to the last end ({ends})");
    let header = utilisation_header(&reports[0]);
    let cells = |of: &Figures| utilisation_cells(&reports[0], &of.utilisation);
    section(&title, "QUEUE", &header, by_queue(reports, cells))
}

fn utilisation_header(report: &Report) -> Vec<&str> {
    let names = report.total.utilisation.keys();
    names.flat_map(|name| [name, "(LOST)"]).collect()
}

/// For each resource of the report, with dashes where `shares` lacks it.
fn utilisation_cells(report: &Report, shares: &BTreeMap<String, Utilisation>) -> Vec<String> {
    let cells = |resource| match shares.get(resource) {
        Some(share) => [
            percent(share.used),
            format!(
                "({})",
                percent(share.lost_to_eviction + share.lost_to_timeout)
            ),
        ],
        None => ["-".into(), "-".into()],
    };
    report.total.utilisation.keys().flat_map(cells).collect()
}

fn flavors(reports: &[Report]) -> String {
    let rows = reports[0].flavors.keys().flat_map(|flavor| {
        reports.iter().map(move |report| {
            let of = &report.flavors[flavor];
            let counts = [of.nodes, of.attempts, of.evictions].map(|count| count.to_string());
            (
                flavor.clone(),
                &*report.policy,
                [counts.into(), utilisation_cells(report, &of.utilisation)].concat(),
            )
        })
    });
    let header = [
        vec!["NODES", "ATTEMPTS", "EVICTIONS"],
        utilisation_header(&reports[0]),
    ]
    .concat();
    section(
        "Utilisation of each flavor's nodes",
        "FLAVOR",
        &header,
        rows,
    )
}

fn gang_sizes(reports: &[Report]) -> String {
    let rows = (0..reports[0].total.gang_sizes.len()).flat_map(|index| {
        reports.iter().map(move |report| {
            let size = &report.total.gang_sizes[index];
            let (min, max) = (size.min_pods, size.max_pods);
            let pods = if min == max {
                min.to_string()
            } else {
                format!("{min}-{max}")
            };
            (
                pods,
                &*report.policy,
                [vec![size.started.to_string()], waits(size.wait_seconds)].concat(),
            )
        })
    });
    section(
        "Waits by gang size",
        "PODS",
        &[&["STARTED"], &WAITS[..]].concat(),
        rows,
    )
}

/// The users with the most jobs.
fn users(reports: &[Report]) -> String {
    let mut names = Vec::from_iter(reports[0].users.keys());
    names.sort_by_key(|user| Reverse(reports[0].users[*user].jobs));
    let title = match names.len() {
        0 => return String::new(),
        1..=LISTED_USERS => "Waits by user".into(),
        all => format!("Waits by user, for the {LISTED_USERS} of {all} who have the most jobs"),
    };
    let rows = names.into_iter().take(LISTED_USERS).flat_map(|user| {
        reports.iter().map(move |report| {
            let of = &report.users[user];
            let cells = [vec![of.jobs.to_string()], waits(of.wait_seconds)].concat();
            (user.clone(), &*report.policy, cells)
        })
    });
    section(&title, "USER", &[&["JOBS"], &WAITS[..]].concat(), rows)
}

fn estimates(reports: &[Report]) -> String {
    let Some(Estimates { .. }) = reports[0].estimates else {
        return String::new();
    };
    let rows = [true, false].into_iter().flat_map(|is_timely| {
        reports.iter().filter_map(move |report| {
            let of = report.estimates.as_ref()?;
            let (subject, count, spans) = if is_timely {
                ("early or on time", of.started_by_estimate, of.early_seconds)
            } else {
                (
                    "late",
                    of.estimated - of.started_by_estimate,
                    of.late_seconds,
                )
            };
            let share = percent(count as f64 / of.estimated.max(1) as f64);
            let cells = [vec![count.to_string(), share], waits(spans)].concat();
            Some((subject.into(), &*report.policy, cells))
        })
    });
    let without = reports.iter().filter_map(|report| {
        let of = report.estimates.as_ref()?;
        let cells = [
            vec![(of.waited - of.estimated).to_string(), "-".into()],
            waits(None),
        ];
        Some(("no estimate".into(), &*report.policy, cells.concat()))
    });
    section(
        "Starts of the jobs that waited, and their distance from the first estimate",
        "START",
        &[&["JOBS", "SHARE"], &WAITS[..]].concat(),
        rows.chain(without),
    )
}

/// One line for each queue and reason, with the message of its first job.
fn stuck(report: &Report, names_policy: bool) -> String {
    let mut alike = BTreeMap::<_, (&Stuck, usize)>::new();
    for stuck in &report.stuck {
        alike
            .entry((&stuck.queue, stuck.evictions > 0, stuck.reason.to_string()))
            .or_insert((stuck, 0))
            .1 += 1;
    }
    let line = |(
        Stuck {
            job,
            queue,
            evictions,
            reason,
            message,
        },
        count,
    ): (&Stuck, usize)| {
        let others = if count > 1 {
            format!(" and {} more", count - 1)
        } else {
            String::new()
        };
        let fate = if *evictions > 0 {
            "never restarted"
        } else {
            "never started"
        };
        printable(&format!(
            "  {job}{others} in {queue} {fate}: {reason}: {message}"
        )) + "\n"
    };
    let title = if names_policy {
        format!("Stuck under {}", report.policy)
    } else {
        "Stuck".into()
    };
    format!(
        "\n{title}\n{}",
        String::from_iter(alike.into_values().map(line))
    )
}

pub fn table(scenario: &Scenario, reports: &[Report]) -> String {
    let Some(first) = reports.first() else {
        return String::new();
    };
    let capacity = scenario.capacity();
    let asked: Resources = capacity
        .iter()
        .filter(|(name, _)| first.total.utilisation.contains_key(*name))
        .collect();
    let offered = if asked.is_empty() {
        capacity.without(PODS)
    } else {
        asked
    };
    let (count, nodes) = (
        counted(scenario.jobs.len(), "job"),
        counted(scenario.nodes.len(), "node"),
    );
    let mut text = printable(&format!("{count} on {nodes} with {offered}")) + "\n";
    text.extend(
        scenario
            .skipped
            .iter()
            .map(|(cause, count)| format!("Skipped {}: {cause}\n", counted(*count, "line"))),
    );
    text += &jobs(reports);
    text += &utilisation(reports);
    if !first.flavors.is_empty() {
        text += &flavors(reports);
    }
    text += &section(
        "Waits",
        "QUEUE",
        &WAITS,
        by_queue(reports, |of| waits(of.wait_seconds)),
    );
    text += &gang_sizes(reports);
    text += &users(reports);
    text += &estimates(reports);
    text.extend(
        reports
            .iter()
            .filter(|report| !report.stuck.is_empty())
            .map(|report| stuck(report, reports.len() > 1)),
    );
    text
}
