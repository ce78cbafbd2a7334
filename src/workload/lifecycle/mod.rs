//! One wrapper's state machine.
//!
//! `advance` turns a record (the wrapper's status) and what is observed into the next record. `effects` says what must be
//! done to the cluster so that it matches a record. The caller stores a record before it acts on it, so both can be
//! repeated after a crash.
//!
//! Start at `advance.rs`. It calls `waiting` for the states without an attempt and `attempt` for those with one, which
//! steps each item (`item`) and each wait for new nodes (`provisioning`) and, when the attempt is over, lets `ending`
//! choose between a retry and a final state.

mod advance;
mod attempt;
mod clock;
mod downtime;
mod driven;
mod effects;
mod ending;
mod existing;
mod failing;
mod input;
mod item;
mod lost_pods;
mod observed;
mod pods;
mod provisioning;
mod record;
mod refusal;
mod size;
mod stock;
mod waiting;

pub use advance::advance;
pub use clock::Clock;
pub use effects::{Effect, effects, runs_on};
pub use ending::retry_after;
pub use existing::{awaits_adoption, select_groups};
pub use input::{ItemView, StepInput, Verdict};
pub use observed::{
    Answer, ApiFeedback, ObjectState, Observed, ObservedItem, ObservedProvisioning,
};
pub use provisioning::await_nodes;
pub use record::{admit, list_items, must_be_stored, new_record};
pub use refusal::{REFUSED, noted_refusal, without_refusal};
pub use waiting::is_returning;

#[cfg(test)]
mod tests;
