//! Whether a gang could ever fit, which decides whether it may be its queue's first gang.
//!
//! If work that never ends holds all the GPUs, no gang that asks for one can. Each cycle asks this again of every such
//! class in every queue, and a "no" takes a look at every running wrapper. So queues share the answers about the nodes.

use rustc_hash::FxHashMap;

use crate::backfill::{limits_could_ever_be_met, nodes_could_ever_fit};
use crate::ledger::Ledger;
use crate::queued_gang::{FitKey, TriedGang};

#[derive(Default)]
pub struct EventualFit {
    on_nodes: FxHashMap<FitKey, bool>,
    /// The value of the event clock that `on_nodes` holds for.
    clock: u64,
}

impl EventualFit {
    pub fn could_ever_fit(&mut self, ledger: &Ledger, tried: &TriedGang) -> bool {
        if !limits_could_ever_be_met(ledger, tried) {
            return false;
        }
        let work_out = || nodes_could_ever_fit(ledger, tried);
        // Another pod's anti-affinity reads the gang's labels, which the key leaves out.
        if ledger.nodes().has_pods_with_anti_affinity() {
            return work_out();
        }
        if std::mem::replace(&mut self.clock, ledger.events().clock()) != self.clock {
            self.on_nodes.clear();
        }
        *self
            .on_nodes
            .entry(tried.fit_key())
            .or_insert_with(work_out)
    }
}
