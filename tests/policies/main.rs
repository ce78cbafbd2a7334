//! The policies that hold plain work, on an API server that serves mutating policies and on one that does not.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod creating;
mod labs;
mod mutating;
mod nominations;
mod reapplying;
mod releasing;
mod updating;
mod users;
mod work;
