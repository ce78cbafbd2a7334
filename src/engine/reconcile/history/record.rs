//! The record `current` as the leader keeps it, and the pages that are cut from it or dropped.

use std::collections::BTreeMap;

use muster_api::Time;
use muster_api::usage::{KEPT_DAYS, Outcome, Page, Run, Totals, UsageSpec, first_of_days};
use serde_json::json;
use smol_str::{SmolStr, format_smolstr};

/// About this many of the latest runs are kept.
pub const KEPT_RUNS: usize = 20_000;
/// `current` is written often, so it holds few runs.
const RUNS_IN_CURRENT: usize = 200;
/// These keep each object far below the 1.5 MiB that etcd takes.
const RUN_BYTES_IN_PAGE: usize = 256 * 1024;
const TOTALS_IN_PAGE: usize = 2_500;

/// What a save must do besides writing `current`.
#[derive(Debug, Default)]
pub struct PageChanges {
    /// To be written before it.
    pub added: Vec<(SmolStr, UsageSpec)>,
    /// To be deleted after it.
    pub dropped: Vec<SmolStr>,
}

/// What two reports of the same attempt have in common.
pub fn identity(run: &Run) -> (Time, SmolStr, SmolStr) {
    (run.admitted, run.namespace.clone(), run.name.clone())
}

/// Plain work whose Wrapper was deleted goes on under a new one. Its run then replaces the part that was stored.
pub fn add_runs(current: &mut UsageSpec, runs: Vec<Run>) {
    current.runs.extend(runs);
    let last_ends = BTreeMap::from_iter(current.runs.iter().map(|run| (identity(run), run.ended)));
    current.runs.retain(|run| {
        run.outcome != Outcome::Interrupted || last_ends[&identity(run)] == run.ended
    });
}

fn pages_of_runs(runs: Vec<Run>) -> Vec<UsageSpec> {
    let (mut pages, mut bytes) = (Vec::<UsageSpec>::new(), RUN_BYTES_IN_PAGE);
    for run in runs {
        if bytes >= RUN_BYTES_IN_PAGE {
            pages.push(UsageSpec::default());
            bytes = 0;
        }
        bytes += json!(run).to_string().len();
        if let Some(page) = pages.last_mut() {
            page.runs.push(run);
        }
    }
    pages
}

fn pages_of_totals(totals: Totals) -> Vec<UsageSpec> {
    let entries = Vec::from_iter(totals.0);
    let page = |chunk: &[_]| UsageSpec {
        totals: Totals(chunk.iter().cloned().collect()),
        ..UsageSpec::default()
    };
    entries.chunks(TOTALS_IN_PAGE).map(page).collect()
}

/// Moves what has outgrown `current` to pages, and drops the pages that are too old. `current.at` is the time.
pub fn turn_pages(current: &mut UsageSpec) -> PageChanges {
    let (now, mut specs) = (current.at, Vec::new());
    if current.runs.len() > RUNS_IN_CURRENT {
        specs.extend(pages_of_runs(std::mem::take(&mut current.runs)));
    }
    // Late additions to earlier days, such as lost work, wait for the next day's page.
    let last_paged = current.pages.iter().filter_map(|page| page.last_day).max();
    let is_unpaged = |day: &Time| *day < now.whole_days() && Some(*day) > last_paged;
    if current.totals.0.len() > TOTALS_IN_PAGE {
        specs.extend(pages_of_totals(std::mem::take(&mut current.totals)));
    } else if current.totals.0.keys().any(|(day, _)| is_unpaged(day)) {
        let today = current
            .totals
            .0
            .split_off(&(now.whole_days(), Default::default()));
        specs.extend(pages_of_totals(std::mem::replace(
            &mut current.totals,
            Totals(today),
        )));
    }
    let mut changes = PageChanges::default();
    for (index, spec) in specs.into_iter().enumerate() {
        let subject = if spec.runs.is_empty() {
            "totals"
        } else {
            "runs"
        };
        // No two saves have one time, so a page of an earlier leader is never replaced.
        let name = format_smolstr!("{subject}-{}-{index}", now.timestamp().as_millisecond());
        current.pages.push(Page {
            name: name.clone(),
            last_day: spec.totals.0.keys().map(|(day, _)| *day).max(),
            runs: spec.runs.len(),
        });
        changes.added.push((name, spec));
    }
    let (oldest, mut later_runs) = (
        first_of_days(KEPT_DAYS, now),
        current.pages.iter().map(|page| page.runs).sum::<usize>(),
    );
    let is_old = |page: &mut Page| {
        later_runs -= page.runs;
        page.last_day
            .map_or(later_runs >= KEPT_RUNS, |day| day < oldest)
    };
    changes.dropped = current
        .pages
        .extract_if(.., is_old)
        .map(|page| page.name)
        .collect();
    changes
}

#[cfg(test)]
mod tests {
    use muster_api::Span;
    use muster_api::usage::{Account, CURRENT, DAY};

    use super::*;

    /// Saves as the leader does, and returns what a reader then gets.
    fn save(current: &mut UsageSpec, stored: &mut BTreeMap<SmolStr, UsageSpec>) -> UsageSpec {
        let changes = turn_pages(current);
        stored.extend(changes.added);
        stored.insert(CURRENT.into(), current.clone());
        changes
            .dropped
            .iter()
            .for_each(|name| _ = stored.remove(name).unwrap());
        UsageSpec::joined(stored.clone()).unwrap()
    }

    #[test]
    fn totals_are_kept_whole_for_their_time_in_about_one_page_a_day() {
        let (mut current, mut stored) = (UsageSpec::default(), BTreeMap::new());
        for half in 0..2 * (KEPT_DAYS + 10) {
            current.at = Time::default() + DAY.divided_by(2).times(half as u32) + Span::seconds(1);
            let used = current
                .totals
                .entry(current.at.whole_days(), &Account::default());
            *used.hours.0.entry("cpu".into()).or_default() += 1.0;
            let read = save(&mut current, &mut stored).totals;
            let hours: f64 = read.0.values().map(|used| used.hours.get("cpu")).sum();
            assert_eq!(hours as i64, (half + 1).min(2 * KEPT_DAYS - 1 + half % 2));
        }
        assert_eq!(stored.len() as i64, KEPT_DAYS);
    }

    #[test]
    fn only_the_latest_runs_are_kept_and_they_stay_in_order() {
        let (mut current, mut stored, mut read) =
            (UsageSpec::default(), BTreeMap::new(), Vec::new());
        for batch in 0..5 {
            current.at = Time::default() + Span::seconds(batch.into());
            let run = |number| Run {
                priority: batch * 5_000 + number,
                ..Run::default()
            };
            current.runs.extend((0..5_000).map(run));
            read = save(&mut current, &mut stored).runs;
        }
        assert!(read.iter().map(|run| run.priority).eq(5_000..25_000));
        assert!(
            stored
                .values()
                .all(|spec| json!(spec).to_string().len() < 2 * RUN_BYTES_IN_PAGE)
        );
    }
}
