//! The Apache Spark operator's SparkCluster, `spark.apache.org/v1` and `v1beta1`: a standalone master and its workers.
//!
//! The master and `minWorkers` are the gang. An autoscaler owns the number of further workers, and Muster lets them
//! start as there is room.

mod daemon;
mod items;
pub(crate) mod names;
pub(crate) mod status;
mod wire;

use muster_api::crd::Names;
use muster_api::{GroupKind, ReadError, WrapperStatus};
use muster_workload::view::Raw;
use serde_json::{Value, json};

use self::names::{AUTOSCALER, BUDGET, POLICY};
use self::wire::Spec;
use crate::apache::{self, application::refused_key};
use crate::error::{RecordError, SpecError};
use crate::read::embedded_record;
use crate::{
    Context, DelegatedRights, Installation, Report, Translation, Translator, edits, read_spec,
    servers, spark,
};

pub const NAMES: Names = Names {
    kind: "SparkCluster",
    plural: "sparkclusters",
    ..apache::NAMES
};
/// `-master` is added, and a StatefulSet adds 11 characters more to label its pods.
const MAX_NAME: usize = 45;

#[derive(Default)]
pub struct Cluster(pub spark::Settings);

/// A standalone Spark cluster. Muster queues its master and its minimum of workers as one gang, and keeps it running.
#[derive(schemars::JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
struct SparkCluster {
    /// What to run. A valid edit starts the cluster again, which ends the applications on it.
    spec: Option<Spec>,
    /// Where it stands. Only Muster writes it.
    status: Option<status::Status>,
}

impl Installation for Cluster {
    fn disable_name(&self) -> Option<&'static str> {
        Some(apache::SWITCH)
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<SparkCluster>(&apache::COLUMNS);
        apache::serve_older_version(&mut definition);
        definition
    }

    fn delegated_rights(&self) -> DelegatedRights {
        let scales = "spec.?clusterTolerations.?instanceConfig.?minWorkers.orValue(0) \
                      < spec.?clusterTolerations.?instanceConfig.?maxWorkers.orValue(0)";
        let has_minimum = "spec.?clusterTolerations.?instanceConfig.?minWorkers.orValue(0) > 0";
        DelegatedRights {
            templates: "[]",
            rights: vec![
                ("create statefulsets.apps", "true"),
                ("create services", "true"),
                ("create networkpolicies.networking.k8s.io", "true"),
                ("create horizontalpodautoscalers.autoscaling", scales),
                ("create poddisruptionbudgets.policy", has_minimum),
            ],
            unchecked_fields: &[],
        }
    }
}

impl Translator for Cluster {
    fn names(&self) -> &'static Names {
        &NAMES
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        embedded_record(object, apache::state::is_to_run)
    }

    fn revision(&self, object: &Raw) -> String {
        servers::revision(object)
    }

    fn reruns_when_edited(&self) -> bool {
        true
    }

    fn own_kinds(&self) -> Vec<GroupKind> {
        vec![AUTOSCALER, BUDGET, POLICY]
    }

    fn translate(&self, context: &Context) -> Result<Translation, SpecError> {
        let mut own: Spec = read_spec(context.object).map_err(ReadError::without_value)?;
        let name = &context.object.meta.name;
        servers::check_name(name, MAX_NAME)?;
        own.spark_conf = self
            .0
            .in_force(edits::is_under_way(self, context))
            .with_defaults(&own.spark_conf)
            .map_err(refused_key)?;
        let mut warnings = own.runtime_versions.ignored();
        let items = items::translate(name, &own, &mut warnings)?;
        Ok(servers::translation(items, warnings))
    }

    fn status(&self, report: &Report) -> Value {
        json!(status::report(report, self))
    }
}

#[cfg(test)]
mod tests;
