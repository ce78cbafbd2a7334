//! End-to-end tests beside the real programs that Muster works with. Each program has a module and a variable of its own.
//!
//! `docs/development/neighbours.md` says what the variables name. `tests/run` runs the tests whose variables are set.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod autoscalers;
mod backends;
mod kueue;
mod life;
mod real_node;
mod running;
mod workloads;
