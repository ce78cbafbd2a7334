//! Helpers for unit tests, in this crate and in those that use it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{ResourceList, Resources};

/// Every run tries the same cases. `MUSTER_SEED` chooses others.
pub fn seeded(cases: u32) -> Config {
    let seed = std::env::var("MUSTER_SEED").map_or(0, |seed| seed.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Reads YAML as the controller would get it: as JSON text.
pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    let tree: Value =
        serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    serde_json::from_str(&tree.to_string()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn amounts(text: &str) -> Resources {
    (&yaml::<ResourceList>(text)).into()
}
