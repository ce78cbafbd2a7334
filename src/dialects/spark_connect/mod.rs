//! Kubeflow's SparkConnect, `sparkoperator.k8s.io/v1alpha1`: a Spark Connect server and its executors.
//!
//! The server is submitted as an application's driver is, and comes back after every end.

mod items;
pub(crate) mod names;
mod service;
pub(crate) mod status;
mod wire;

use muster_api::crd::{Column, Names};
use muster_api::{ReadError, WrapperStatus};
use muster_workload::item::AllowedKinds;
use muster_workload::view::Raw;
use serde_json::{Value, json};

use self::wire::Spec;
use crate::error::{RecordError, SpecError};
use crate::read::embedded_record;
use crate::{
    Context, DelegatedRights, Installation, Report, Translation, Translator, delegated_rights,
    edits, kubeflow, read_spec, servers, spark,
};

pub const NAMES: Names = Names {
    group: kubeflow::NAMES.group,
    version: "v1alpha1",
    kind: "SparkConnect",
    plural: "sparkconnects",
    namespaced: true,
};
/// A Service's name has at most 63 characters, and this one ends in `-server`.
const MAX_NAME: usize = 56;

#[derive(Default)]
pub struct Connect {
    spark: spark::Settings,
    network_policies: bool,
}

impl Connect {
    pub fn new(spark: spark::Settings, allowed: &AllowedKinds) -> Self {
        Self {
            spark,
            network_policies: spark::may_have_network_policy(allowed),
        }
    }
}

/// A Spark Connect server. Muster queues it and its minimum of executors as one gang, and keeps it running.
#[derive(schemars::JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
struct SparkConnect {
    /// What to run. A valid edit starts the server again, which ends its clients' sessions.
    spec: Spec,
    /// Where it stands. Only Muster writes it.
    status: Option<status::Status>,
}

impl Installation for Connect {
    fn disable_name(&self) -> Option<&'static str> {
        Some(kubeflow::SWITCH)
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<SparkConnect>(&[
            Column::new("Status", "string", ".status.state"),
            Column::new("PodName", "string", ".status.server.podName"),
            Column::AGE,
            Column::new("Wrapper", "string", ".status.wrapper.state"),
            Column::new("Reason", "string", ".status.wrapper.reason"),
            Column::new("Queue", "string", ".status.wrapper.queue"),
            Column::new("Message", "string", ".status.wrapper.message").wide(),
        ]);
        kubeflow::mark_unapproved(&mut definition);
        definition["spec"]["names"]["shortNames"] = json!(["sparkconn"]);
        definition
    }

    fn delegated_rights(&self) -> DelegatedRights {
        DelegatedRights {
            templates: "[]",
            rights: delegated_rights::SPARK.into(),
            unchecked_fields: &[],
        }
    }
}

impl Translator for Connect {
    fn names(&self) -> &'static Names {
        &NAMES
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        embedded_record(object, status::is_to_run)
    }

    fn revision(&self, object: &Raw) -> String {
        servers::revision(object)
    }

    fn reruns_when_edited(&self) -> bool {
        true
    }

    fn translate(&self, context: &Context) -> Result<Translation, SpecError> {
        let own: Spec = read_spec(context.object).map_err(ReadError::without_value)?;
        servers::check_name(&context.object.meta.name, MAX_NAME)?;
        let mut warnings = Vec::new();
        let spark = self.spark.in_force(edits::is_under_way(self, context));
        let items = items::translate(&spark, self.network_policies, context, &own, &mut warnings)?;
        Ok(servers::translation(items, warnings))
    }

    fn status(&self, report: &Report) -> Value {
        json!(status::report(report, self))
    }
}

#[cfg(test)]
mod tests;
