//! How a queue serves its line once a gang cannot start.

use std::fmt::Debug;

use dyn_clone::DynClone;
use muster_api::{PolicySpec, Span};

const PATIENCE: Span = Span::seconds(3600);

pub trait Policy: DynClone + Debug + Send + Sync {
    /// Whether the first gang that cannot start gets a reservation. If so: how long that gives way to queues that have
    /// less of their share.
    fn patience(&self) -> Option<Span>;

    /// Whether later gangs of the queue may start while it waits.
    fn lets_pass(&self) -> bool;
}

dyn_clone::clone_trait_object!(Policy);

#[derive(Clone, Debug)]
struct Backfill(Span);

#[derive(Clone, Debug)]
struct Strict(Span);

#[derive(Clone, Debug)]
struct BestEffort;

impl Policy for Backfill {
    fn patience(&self) -> Option<Span> {
        Some(self.0)
    }

    fn lets_pass(&self) -> bool {
        true
    }
}

impl Policy for Strict {
    fn patience(&self) -> Option<Span> {
        Some(self.0)
    }

    fn lets_pass(&self) -> bool {
        false
    }
}

impl Policy for BestEffort {
    fn patience(&self) -> Option<Span> {
        None
    }

    fn lets_pass(&self) -> bool {
        true
    }
}

impl Default for Box<dyn Policy> {
    fn default() -> Self {
        Box::new(Backfill(PATIENCE))
    }
}

/// The policy, and a warning for each parameter that has no effect.
pub fn build(spec: &PolicySpec) -> (Box<dyn Policy>, Vec<String>) {
    let (mut patience, mut warnings) = (PATIENCE, Vec::new());
    for (name, value) in &spec.parameters {
        match value.parse() {
            _ if name != "patience" || spec.name == "BestEffort" => {
                warnings.push(format!("spec.policy.parameters.{name} is ignored: {} has no such parameter", spec.name));
            }
            Ok(span) => patience = span,
            Err(cause) => warnings.push(format!("spec.policy.parameters.{name} is ignored: {cause}")),
        }
    }
    let policy: Box<dyn Policy> = match spec.name.as_str() {
        "BestEffort" => Box::new(BestEffort),
        "Strict" => Box::new(Strict(patience)),
        _ => Box::new(Backfill(patience)),
    };
    (policy, warnings)
}
