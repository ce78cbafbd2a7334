//! A ClusterQueue's admission checks. One that makes ProvisioningRequests becomes an elastic pool for each of its flavors.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{Labels, has_labels};

use super::flavors::of_groups;
use super::notes::Notes;
use super::read::KueueObjects;
use super::wire::{
    ClusterQueue, GROUP, Kind, ProvisioningRequestConfig, ResourceFlavor, RetryStrategy,
};

const PROVISIONING: &str = "kueue.x-k8s.io/provisioning-request";

pub struct Pool<'a> {
    pub node_labels: Labels,
    pub flavor: &'a ResourceFlavor,
    pub config: &'a ProvisioningRequestConfig,
}

#[derive(Default)]
pub struct Checks<'a> {
    pub pools: Vec<Pool<'a>>,
    /// The names of the checks that Muster cannot make, by the field that lists them.
    pub unmade: BTreeMap<&'static str, BTreeSet<&'a str>>,
}

fn config_of<'a>(
    check: &str,
    objects: &'a KueueObjects,
) -> Option<(&'a String, &'a ProvisioningRequestConfig)> {
    let check = objects.admission_checks.get(check)?;
    let reference = &check.parameters;
    let is_provisioning = check.controller_name == PROVISIONING
        && reference.api_group == GROUP
        && reference.kind == Kind::ProvisioningRequestConfig.to_string();
    let config = objects.provisioning.get_key_value(&reference.name);
    config.filter(|_| is_provisioning)
}

fn note_config(name: &str, config: &ProvisioningRequestConfig, notes: &mut Notes) {
    let differences = [
        (
            true,
            "spec.provisioningClassName",
            "Muster makes a request only for a gang that the present nodes have no room for, and whose pods select no labels beyond those of the flavor",
        ),
        (
            !config.managed_resources.is_empty(),
            "spec.managedResources",
            "Muster makes a request whatever resources the gang asks for",
        ),
        (
            config.retry_strategy != RetryStrategy::default(),
            "spec.retryStrategy",
            "Muster retries a request by its own rules",
        ),
        (
            config.pod_set_updates.is_some(),
            "spec.podSetUpdates",
            "Muster adds no node selector from a request's status",
        ),
        (
            config.pod_set_merge_policy.is_some(),
            "spec.podSetMergePolicy",
            "Muster does not merge a request's pod sets",
        ),
    ];
    for (_, field, message) in differences.into_iter().filter(|(differs, ..)| *differs) {
        notes.add(&format!("ProvisioningRequestConfig {name}"), field, message);
    }
}

/// `node_selector` is the Queue's own, which a pool's nodes must match too.
pub fn checks<'a>(
    title: &str,
    queue: &'a ClusterQueue,
    node_selector: &Labels,
    objects: &'a KueueObjects,
    notes: &mut Notes,
) -> Checks<'a> {
    let on_all = queue.admission_checks.iter();
    let on_all = on_all.map(|name| ("spec.admissionChecks", name, &[][..]));
    let ruled = queue.admission_checks_strategy.admission_checks.iter();
    let ruled = ruled.map(|rule| {
        (
            "spec.admissionChecksStrategy",
            &rule.name,
            &rule.on_flavors[..],
        )
    });
    let flavors = || of_groups(&queue.resource_groups, objects);
    let (mut checks, mut checked) = (Checks::default(), BTreeMap::new());
    for (field, check, on_flavors) in on_all.chain(ruled) {
        let Some((config_name, config)) = config_of(check, objects) else {
            checks.unmade.entry(field).or_default().insert(check);
            continue;
        };
        note_config(config_name, config, notes);
        for (name, flavor) in
            flavors().filter(|(name, _)| on_flavors.is_empty() || on_flavors.contains(name))
        {
            // A pool has one class.
            if checked.entry(name).or_insert((field, config)).1 != config {
                checks.unmade.entry(field).or_default().insert(check);
            }
            let mut node_labels = flavor.node_labels.clone();
            node_labels.extend(node_selector.clone());
            if checks
                .pools
                .iter()
                .all(|pool| pool.node_labels != node_labels)
            {
                checks.pools.push(Pool {
                    node_labels,
                    flavor,
                    config,
                });
            }
        }
    }
    let Some((field, _)) = checked.values().next() else {
        return checks;
    };
    for (name, flavor) in flavors() {
        let selects = |pool: &&Pool| has_labels(&pool.node_labels, &flavor.node_labels);
        let own = checked.get(name).map(|(_, config)| *config);
        if let Some(pool) = checks
            .pools
            .iter()
            .filter(selects)
            .find(|pool| own != Some(pool.config))
        {
            let message = format!(
                "the nodeLabels of the flavor {name} do not keep its work out of the pool of the class {}, so that work can ask for nodes there too",
                pool.config.provisioning_class_name
            );
            notes.add(title, field, message);
        }
    }
    checks
}
