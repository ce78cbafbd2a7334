//! The real engine against an in-memory cluster that misbehaves, on a virtual clock. `docs/development/faults.md` has the method.

mod calls;
mod cluster;
mod controllers;
mod fit;
mod hardware;
mod lasting;
mod limits;
mod manifests;
mod object;
mod people;
mod plain;
mod pods;
mod promises;
mod real;
mod reasons;
mod replicas;
mod room;
mod rules;
mod server;
mod settled;
mod sharing;
mod size;
mod store;
mod tests;
mod trace;
mod usage;
mod webhooks;
mod world;

pub use manifests::{Form, Work};
pub use object::Id;
