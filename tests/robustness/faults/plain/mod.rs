//! Plain work in the simulation: users' own Jobs, Deployments, pods and gangs of pods, which a label puts in a queue.

mod ledger;
mod manifests;
mod promises;
mod settled;
mod users;

pub use ledger::PlainLedger;
pub use manifests::Plain;

/// The seeds from this one on have plain work among their work.
pub const FIRST_PLAIN_SEED: u64 = 1_000_000;
