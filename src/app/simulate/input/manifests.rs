//! Kubernetes manifests: Queues, Nodes and lists of them.

use clap::ValueEnum;
use muster_api::{GROUP, LabelSelector, MAX_QUEUE_DEPTH, QueueSpec, names};
use muster_dispatch::queue_name;

use super::Reader;
use super::error::{InputError, Problem};
use crate::app::manifest::{Cursor, Object};
use crate::app::simulate::Policy;

pub fn name_of(manifest: &Cursor) -> Result<String, InputError> {
    let name = manifest
        .get("metadata")
        .and_then(|metadata| metadata.get("name"));
    Ok(name
        .ok_or_else(|| Problem::Missing.at(&manifest.at("metadata").at("name")))?
        .read()?)
}

impl Reader {
    pub(super) fn read_manifest(&mut self, object: &Object) -> Result<(), InputError> {
        let (manifest, kind) = (&object.cursor, object.group_kind());
        match kind.names() {
            ("", "Node") => self.read_node(manifest)?,
            (GROUP, "Queue") => self.read_queue(manifest)?,
            _ => self.warn_once(
                manifest.place(),
                format!("{kind} is ignored: only Node and Queue.{GROUP} are read"),
            ),
        }
        Ok(())
    }

    fn read_queue(&mut self, manifest: &Cursor) -> Result<(), InputError> {
        let (name, spec_field) = (name_of(manifest)?, manifest.at("spec"));
        if queue_name(&name) != name
            || !names::is_plain_name(&name)
            || name.split('.').count() > MAX_QUEUE_DEPTH
        {
            return Err(Problem::BadQueueName.at(&manifest.at("metadata").at("name")));
        }
        let read = manifest
            .get("spec")
            .map(|spec| spec.read_known::<QueueSpec>())
            .transpose()?;
        let (mut spec, mut unknown) = read.unwrap_or_default();
        if spec
            .policy
            .as_ref()
            .is_some_and(|policy| Policy::from_str(&policy.name, false).is_err())
        {
            return Err(Problem::UnknownPolicy.at(&spec_field.at("policy").at("name")));
        }
        if spec.weight.is_some_and(|weight| weight < 0.0) {
            return Err(Problem::NegativeWeight.at(&spec_field.at("weight")));
        }
        let is_known = |name| ["apiVersion", "kind", "metadata", "spec", "status"].contains(&name);
        unknown.extend(
            manifest
                .fields()
                .into_iter()
                .flatten()
                .filter(|(name, _)| !is_known(name))
                .map(|field| field.1),
        );
        self.scenario.warnings.extend(
            unknown
                .iter()
                .map(|field| field.says("ignored: a Queue has no such field")),
        );
        if std::mem::take(&mut spec.namespace_selector) != LabelSelector::default() {
            self.warn_once(
                spec_field.at("namespaceSelector").place(),
                "ignored: jobs have no namespace",
            );
        }
        for field in ["start", "teardown"]
            .iter()
            .filter_map(|field| spec_field.get("timeouts")?.get(field))
        {
            self.warn_once(field.place(), "ignored: pods start and stop at once");
        }
        if !spec.elastic_pools.is_empty() {
            let message = "pools grow at once and without limit, and are no part of capacity: usage can pass 100%";
            self.warn_once(spec_field.at("elasticPools").place(), message);
        }
        if self.scenario.queues.insert(name.clone(), spec).is_some() {
            self.scenario
                .warnings
                .push(manifest.says(format!("this replaces the earlier Queue {name}")));
        }
        Ok(())
    }
}
