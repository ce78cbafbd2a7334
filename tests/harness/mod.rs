//! Drives the `muster` binary from outside, on a real control plane.
//!
//! A test binary has one [`Lab`]: a cluster and a controller, which both end with the process. Each test takes a
//! [`Scenario`] from it, which has its own namespace, queue and nodes. Objects are plain JSON, so the tests share no
//! code with the product and see only what a user sees.

#![allow(
    dead_code,
    unused_imports,
    reason = "each test binary uses a part of the harness"
)]

mod api;
mod cluster;
mod codeflare;
mod command;
mod controller;
mod dashboard;
mod installers;
mod json;
mod lab;
mod listening;
mod manifests;
mod nominations;
mod ordering;
mod plain;
mod pods;
mod recording;
mod scenario;
mod seats;
mod spark;
mod submitted;

pub use serde_json::{Value, json};

pub use self::api::{Api, Kind, Refusal, kinds::*};
pub use self::cluster::{Cluster, Nodes};
pub use self::codeflare::{codeflare, condition, tolerating};
pub use self::command::{Ran, start_muster};
pub use self::controller::Controller;
pub use self::dashboard::Dashboard;
pub use self::installers::{CHART, helm, helm_3, muster, run_installer};
pub use self::json::{Json, amounts, assert_mentions, millis, yaml};
pub use self::lab::Lab;
pub use self::manifests::*;
pub use self::nominations::HOSTNAME;
pub use self::plain::{Plain, gang_pod, gated, suspended};
pub use self::pods::{is_gated, is_live, is_running};
pub use self::recording::{Change, Recording};
pub use self::scenario::Scenario;
pub use self::spark::{
    APACHE_SPARK, Driver, KUBEFLOW_SPARK, SPARK_CLUSTER, SPARK_CONNECT, SPARK_SCHEDULE,
    kubeflow_spark, spark_cluster, spark_connect,
};
pub use self::submitted::Submitted;
