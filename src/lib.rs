//! Muster queues batch work on Kubernetes and starts it as whole gangs. `docs/architecture.md` is the map.

mod app;
#[cfg(test)]
mod faults;
#[cfg(test)]
mod fuzz;

pub use app::cli::run;
