//! `booking` drives the dispatcher call by call. The rest go through a `world` that plays the engine and the cluster.

mod benchmark;
mod booking;
mod cost;
mod devices;
mod evictions;
mod fairness;
mod fit;
mod flavor_invariants;
mod flavors;
mod forecast;
mod guarantees;
mod invariants;
mod lending;
mod manifests;
mod peers;
mod placement_benchmark;
mod policies;
mod preemption;
mod properties;
mod random_flavors;
mod reference;
mod topology;
mod volumes;
mod work;
mod world;
mod yielding;
