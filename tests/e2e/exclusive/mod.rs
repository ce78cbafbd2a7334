//! Tests that stop the controller, load it, or count what it writes.

mod crashes;
mod kubeflow;
mod kueue;
mod load;
mod moving;
mod plain;
mod quota_trees;
mod sharing;
mod usage;

use crate::harness::{Json, Scenario};
use crate::{LAB, roomy};

/// Also for a test that needs events: they are dropped under load, and other tests are load.
pub fn scenario() -> Scenario {
    roomy(LAB.exclusive())
}

/// Waits for as long as the count keeps changing. On a busy machine, a thousand wrappers take longer than one wait allows.
#[track_caller]
fn until_pending_reaches(t: &Scenario, count: i64) {
    let mut last = None;
    while last != Some(count) {
        last = Some(
            t.until_queue(|status| Some(status.number("pending")) != last)
                .number("pending"),
        );
    }
}
