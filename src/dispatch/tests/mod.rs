//! `booking` drives the dispatcher call by call. The rest go through a `world` that plays the engine and the cluster.

mod benchmark;
mod booking;
mod cost;
mod evictions;
mod fairness;
mod fit;
mod forecast;
mod guarantees;
mod invariants;
mod policies;
mod preemption;
mod properties;
mod reference;
mod work;
mod world;
mod yielding;
