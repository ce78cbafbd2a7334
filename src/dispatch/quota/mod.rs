//! The limits and shares that do not depend on nodes: the tree of queues, and the namespaces' ResourceQuotas.

mod access;
mod aliases;
mod amounts;
mod contradictions;
mod effective_spec;
mod fair_shares;
mod flavors;
mod guarantees;
mod lending;
mod limits;
mod policy;
mod queues;
mod resource_quotas;
mod status;
mod tree;

pub use effective_spec::EffectiveQueueSpec;
pub use flavors::{Choices, EffectiveFlavor, FlavoredGang, Flavors};
pub use limits::{Limit, Need, Needs, shortfalls};
pub use policy::Policy;
pub use queues::Queues;
pub use resource_quotas::ResourceQuotas;
pub use tree::{Account, QueuePath, QueueTree, ReadQueueSpec};
