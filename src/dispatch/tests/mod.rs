//! `booking` drives the dispatcher call by call. The rest go through a `world` that plays the engine and the cluster.

mod benchmark;
mod booking;
mod cost;
mod devices;
mod evictions;
mod fairness;
mod fit;
mod forecast;
mod guarantees;
mod invariants;
mod manifests;
mod peers;
mod placement_benchmark;
mod policies;
mod preemption;
mod properties;
mod reference;
mod topology;
mod volumes;
mod work;
mod world;
mod yielding;
