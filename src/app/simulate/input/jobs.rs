//! The `jobs` of a trace.

use std::num::NonZeroU32;
use std::sync::Arc;

use muster_api::{Labels, MAX_FLAVORS, ResourceList, Span, Time, Toleration, Topology};
use muster_dispatch::{DEFAULT_QUEUE, queue_name};
use muster_workload::item::{Group, MAX_PODS, check_group_count, check_resource_names};
use muster_workload::resources::PodSpec;
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::Reader;
use super::error::{BadDuration, InputError, Problem};
use crate::app::manifest::Cursor;
use crate::app::simulate::scenario::Job;

/// A duration that may also be a bare 0, which needs no unit.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct TraceDuration(pub Span);

/// A century. The sum of a million such durations cannot overflow.
pub const MAX_DURATION: Span = Span::seconds(36_500 * 86_400);

impl TryFrom<Value> for TraceDuration {
    type Error = BadDuration;

    fn try_from(value: Value) -> Result<Self, BadDuration> {
        let span = match value
            .as_str()
            .map_or(value.to_string(), str::to_owned)
            .as_str()
        {
            "0" => Span::ZERO,
            text => text.parse::<Span>()?,
        };
        if span > MAX_DURATION {
            Err(BadDuration::TooLong)
        } else {
            Ok(Self(span))
        }
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a job such as {resources: {cpu: 1}, duration: 1h}"
)]
struct JobEntry {
    name: Option<String>,
    #[serde(default)]
    submit: TraceDuration,
    queue: Option<String>,
    #[serde(default)]
    user: SmolStr,
    #[serde(default)]
    image: SmolStr,
    #[serde(default)]
    priority: i32,
    #[serde(default)]
    flavors: Vec<String>,
    duration: TraceDuration,
    timeout: Option<TraceDuration>,
    repeat: Option<u32>,
    every: Option<TraceDuration>,
    groups: Option<Vec<GroupEntry>>,
    // The fields of `GroupEntry`. With `flatten`, an error in one of them would lose its path.
    pods: Option<NonZeroU32>,
    max_pods: Option<u32>,
    resources: Option<ResourceList>,
    node_selector: Option<Labels>,
    tolerations: Option<Vec<Toleration>>,
    topology: Option<Topology>,
}

/// One task group of a job.
#[derive(Clone, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a group such as {resources: {cpu: 1}}"
)]
pub struct GroupEntry {
    pub name: Option<String>,
    pub pods: Option<NonZeroU32>,
    pub max_pods: Option<u32>,
    pub resources: Option<ResourceList>,
    pub node_selector: Option<Labels>,
    pub tolerations: Option<Vec<Toleration>>,
    pub topology: Option<Topology>,
}

impl GroupEntry {
    pub fn group(self, cursor: &Cursor, position: usize) -> Result<Group, InputError> {
        let min_member = self.pods.map_or(1, NonZeroU32::get);
        if self.max_pods.is_some_and(|max| max < min_member) {
            return Err(Problem::MaxPodsBelowPods(min_member).at(&cursor.at("maxPods")));
        }
        if self.max_pods.unwrap_or(min_member) > MAX_PODS {
            let field = if min_member > MAX_PODS {
                "pods"
            } else {
                "maxPods"
            };
            return Err(Problem::TooManyPods.at(&cursor.at(field)));
        }
        let resources = self
            .resources
            .ok_or_else(|| Problem::NoResources.at(cursor))?;
        check_resource_names(resources.keys().map(String::as_str))
            .map_err(|cause| Problem::ItemLimit(cause).at(&cursor.at("resources")))?;
        let (node_selector, tolerations) = (
            self.node_selector.unwrap_or_default(),
            self.tolerations.unwrap_or_default(),
        );
        let group = Group {
            name: self
                .name
                .unwrap_or_else(|| format!("group-{}", position + 1)),
            spec: Arc::new(PodSpec {
                node_selector,
                tolerations,
                ..PodSpec::default()
            }),
            min_member,
            max_member: self.max_pods,
            min_resource: (&resources).into(),
            topology: self.topology,
            ..Group::default()
        };
        group
            .check_slices()
            .map_err(|cause| Problem::ItemLimit(cause).at(&cursor.at("topology")))?;
        Ok(group)
    }
}

pub fn queue_or_default(reference: Option<&str>) -> SmolStr {
    reference.map_or(DEFAULT_QUEUE.into(), |name| queue_name(name).into())
}

/// `cursor` is at the entry that has the field `flavors`.
pub fn accepted_flavors(names: &[String], cursor: &Cursor) -> Result<Arc<[SmolStr]>, InputError> {
    if names.len() > MAX_FLAVORS {
        return Err(Problem::TooManyFlavors.at(&cursor.at("flavors")));
    }
    Ok(names.iter().map(SmolStr::from).collect())
}

/// The number is padded, because jobs that are submitted together go in the order of their names.
pub fn numbered(name: &str, number: u32, count: u32) -> SmolStr {
    format!("{name}-{number:0width$}", width = count.to_string().len()).into()
}

fn task_groups(groups: Vec<GroupEntry>, cursor: &Cursor) -> Result<Vec<Group>, InputError> {
    let own = [
        "pods",
        "maxPods",
        "resources",
        "nodeSelector",
        "tolerations",
        "topology",
    ];
    if let Some(field) = own.iter().find_map(|field| cursor.get(field)) {
        return Err(Problem::BelongsInGroups.at(&field));
    }
    let (cursor, cursors) = (cursor.at("groups"), cursor.at("groups").elements()?);
    check_group_count(groups.len()).map_err(|cause| Problem::ItemLimit(cause).at(&cursor))?;
    let groups = groups
        .into_iter()
        .zip(&cursors)
        .enumerate()
        .map(|(position, (pods, cursor))| pods.group(cursor, position));
    let groups = groups.collect::<Result<Vec<_>, _>>()?;
    check_resource_names(groups.iter().flat_map(Group::resource_names))
        .map_err(|cause| Problem::ItemLimit(cause).at(&cursor))?;
    let pods: u64 = groups
        .iter()
        .map(|group| u64::from(group.max_member.unwrap_or(group.min_member)))
        .sum();
    if !(1..=MAX_PODS.into()).contains(&pods) {
        return Err(Problem::TotalPodsOutOfRange.at(&cursor));
    }
    Ok(groups)
}

impl Reader {
    pub(super) fn read_job(&mut self, cursor: &Cursor) -> Result<(), InputError> {
        let entry: JobEntry = cursor.read()?;
        let JobEntry {
            pods,
            max_pods,
            resources,
            node_selector,
            tolerations,
            topology,
            ..
        } = entry;
        let only = GroupEntry {
            name: None,
            pods,
            max_pods,
            resources,
            node_selector,
            tolerations,
            topology,
        };
        let validated = Job::validate_items(match entry.groups {
            Some(groups) => task_groups(groups, cursor)?,
            None => vec![only.group(cursor, 0)?],
        });
        if entry.every.is_some() && entry.repeat.is_none() {
            return Err(Problem::EveryWithoutRepeat.at(&cursor.at("every")));
        }
        let (count, every) = (entry.repeat.unwrap_or(1), entry.every.unwrap_or_default().0);
        self.check_job_limit(count as usize)
            .map_err(|problem| problem.at(&cursor.at("repeat")))?;
        self.add_expanded_size(cursor, count as usize)?;
        let name = entry
            .name
            .unwrap_or_else(|| format!("job-{:07}", self.scenario.jobs.len() + 1));
        let queue = queue_or_default(entry.queue.as_deref());
        let flavors = accepted_flavors(&entry.flavors, cursor)?;
        self.scenario.jobs.extend((0..count).map(|index| Job {
            name: if count == 1 {
                name.as_str().into()
            } else {
                numbered(&name, index + 1, count)
            },
            queue: queue.clone(),
            user: entry.user.clone(),
            image: entry.image.clone(),
            priority: entry.priority,
            flavors: flavors.clone(),
            submit: Time::default() + entry.submit.0 + every.times(index),
            duration: entry.duration.0,
            timeout: entry.timeout.map(|timeout| timeout.0),
            validated: validated.clone(),
        }));
        Ok(())
    }
}
