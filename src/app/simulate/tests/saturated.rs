//! What Backfill is for, on the trace whose figures `docs/reference/simulate.md` gives.

use super::{Replayed, scenario};
use crate::app::simulate::Policy;

#[test]
fn backfill_fills_a_saturated_cluster_and_does_not_starve_the_largest_gangs() {
    let scenario = scenario(include_str!("../../../../samples/simulate/saturated.yaml"));
    let [backfill, strict] = [Policy::Backfill, Policy::Strict]
        .map(|policy| Replayed::new(scenario.clone(), Some(policy)).report.total);
    assert!(
        backfill.utilisation["cpu"].used >= 0.9,
        "{:?}",
        backfill.utilisation
    );
    let [ours, theirs] =
        [backfill, strict].map(|total| total.gang_sizes.last().unwrap().wait_seconds.unwrap());
    assert!(
        ours.mean <= 1.1 * theirs.mean && ours.longest <= 1.1 * theirs.longest,
        "{ours:?} against {theirs:?}"
    );
}
