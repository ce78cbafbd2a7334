//! Remembers the flavors in which a wrapper was admitted and got no nodes.

use muster_api::{Reason, Span, WrapperStatus};

use super::StepInput;

/// How long all work tries such a flavor last.
const OUT_OF_STOCK: Span = Span::seconds(600);

/// Notes how an attempt has ended. An entry outlives its time for as long as the wrapper gets no nodes: otherwise the
/// wrapper could go back and forth between two flavors that take long to fail, and never try a third.
pub fn note_end(input: &StepInput, record: &mut WrapperStatus, reason: Reason) {
    let now = input.clock.now;
    let got_no_nodes = match reason {
        Reason::ProvisioningFailed => true,
        Reason::StartTimeout | Reason::BelowMinAvailable => {
            let mut pods = input.observed.items.iter().flat_map(|seen| &seen.pods);
            pods.any(|pod| pod.is_unschedulable())
        }
        _ => false,
    };
    match record.flavor.clone().filter(|_| got_no_nodes) {
        Some(flavor) => drop(record.out_of_stock.insert(flavor, now + OUT_OF_STOCK)),
        None => record.out_of_stock.retain(|_, until| *until > now),
    }
}
