//! All that is known of one wrapper while its page is open.

use std::collections::VecDeque;
use std::sync::Arc;

use muster_api::{PodCounts, Span, State, Time};
use muster_dialects::Dialect;
use muster_workload::view::{Phase, Pod, Raw};
use serde_json::Value;

use super::store::{Table, WatchState};
use crate::app::api_error::FetchError;
use crate::app::report::describe::KubeEvent;
use crate::app::report::why::Explanation;
use crate::app::report::{Kind, Work};

pub const LOG_LINES: usize = 500;
/// A status that lags a pod by more is called out of date.
const STATUS_LAG: Span = Span::seconds(15);

#[derive(Clone)]
pub struct Target {
    /// For plain work, that of its Wrapper.
    pub dialect: Arc<dyn Dialect>,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// The `pod/container` whose log was asked for, if any.
    pub log: String,
}

impl Target {
    /// Whether it names the user's own object, and not a wrapper.
    pub fn is_plain(&self) -> bool {
        self.kind != Kind::of(self.dialect.names())
    }
}

pub struct PodRow {
    pub pod: Pod,
    /// Init containers come last.
    pub containers: Vec<String>,
    /// When its last container ended, once the pod has.
    pub ended: Option<Time>,
    pub spark_ui_port: Option<u64>,
}

impl PodRow {
    pub fn read(object: Raw) -> Option<Self> {
        let (whole, pod) = (object.read::<Value>().ok()?, Pod::read(&object, None).ok()?);
        let (spec, statuses) = (
            &whole["spec"],
            whole["status"]["containerStatuses"].as_array(),
        );
        let end = |status: &Value| {
            Time::try_from(
                status["state"]["terminated"]["finishedAt"]
                    .as_str()?
                    .to_owned(),
            )
            .ok()
        };
        let all = || {
            ["containers", "initContainers"]
                .into_iter()
                .filter_map(|list| spec[list].as_array())
                .flatten()
        };
        let mut ports = all()
            .filter_map(|container| container["ports"].as_array())
            .flatten();
        Some(Self {
            ended: statuses
                .into_iter()
                .flatten()
                .filter_map(end)
                .max()
                .filter(|_| !pod.is_live()),
            pod,
            containers: all()
                .filter_map(|container| Some(container["name"].as_str()?.to_owned()))
                .collect(),
            spark_ui_port: ports
                .find(|port| port["name"] == "spark-ui")
                .and_then(|port| port["containerPort"].as_u64()),
        })
    }

    pub fn logs(&self) -> impl Iterator<Item = String> {
        self.containers
            .iter()
            .map(|container| format!("{}/{container}", self.pod.name))
    }
}

#[derive(Default)]
pub struct Log {
    /// As `Target::log`.
    pub source: String,
    /// The last ones, each with its number.
    pub lines: VecDeque<(usize, String)>,
    pub reading: WatchState,
}

pub struct Detail {
    pub target: Target,
    pub object: Table<Work>,
    pub was_seen: bool,
    pub pods: Table<PodRow>,
    pub events: Table<KubeEvent>,
    /// The warning events of the whole namespace, since one watch cannot name several objects.
    pub warnings: Table<KubeEvent>,
    pub answer: Option<Arc<Result<Explanation, FetchError>>>,
    pub log: Log,
}

/// What is known of the Spark UI.
#[derive(Debug, Default, PartialEq)]
pub struct SparkUi {
    pub address: String,
    pub port_forward: Option<String>,
}

impl Detail {
    pub fn new(target: Target) -> Self {
        let (object, pods, events, warnings) = Default::default();
        Self {
            target,
            object,
            was_seen: false,
            pods,
            events,
            warnings,
            answer: None,
            log: Log::default(),
        }
    }

    /// Marks all tables as stale, for watches that start again after an outage.
    pub fn outdate(&mut self) {
        self.object.outdate();
        self.pods.outdate();
        self.events.outdate();
        self.warnings.outdate();
    }

    pub fn work(&self) -> Option<&Work> {
        self.object.rows.values().next()
    }

    pub fn title(&self) -> String {
        self.work()
            .map_or_else(|| self.target.name.clone(), Work::title)
    }

    /// Whether `why` has more to say than the state does.
    pub fn needs_answer(&self) -> bool {
        let is_plain = |state| {
            matches!(
                state,
                State::Running | State::RunningHoldCompletion | State::Completed
            )
        };
        self.work()
            .map(Work::summary)
            .is_some_and(|summary| !summary.is_deleting && !is_plain(summary.state))
    }

    pub fn is_read(&self) -> bool {
        let parts = [&self.pods.reading, &self.events.reading];
        let has_parts = !parts.contains(&&WatchState::Loading)
            && (self.answer.is_some() || !self.needs_answer());
        self.object.reading != WatchState::Loading && (self.work().is_none() || has_parts)
    }

    /// The pods, oldest first.
    pub fn members(&self) -> Vec<&PodRow> {
        let mut members = Vec::from_iter(self.pods.rows.values());
        members.sort_by_key(|member| (member.pod.created, &member.pod.name));
        members
    }

    /// A pod that ended a while ago, if the status still counts more running pods than are left. It shows that the
    /// controller is away or behind, even to a user who cannot read its Lease.
    pub fn unnoticed_end(&self, now: Time) -> Option<(&str, Time)> {
        let work = self
            .work()
            .filter(|work| work.object.meta.deleted.is_none())?;
        let record = work
            .record
            .as_ref()
            .filter(|record| record.state.is_active())?;
        let counted = |of: fn(&PodCounts) -> u32| {
            record
                .items
                .iter()
                .map(|item| of(&item.pods) as usize)
                .sum::<usize>()
        };
        let ends = self
            .pods
            .rows
            .values()
            .filter_map(|one| Some((one.pod.name.as_str(), one.ended?)));
        let (all, old) = (
            self.pods.rows.len(),
            Vec::from_iter(ends.filter(|(_, at)| now - *at > STATUS_LAG)),
        );
        let is_behind = counted(|pods| pods.running) > all - old.len()
            && counted(|pods| pods.succeeded.saturating_add(pods.failed)) < old.len();
        old.into_iter()
            .filter(|_| is_behind)
            .max_by_key(|(_, at)| *at)
    }

    /// The `pod/container` whose log is shown: the one that was asked for, else the current one, else a failed or
    /// running one.
    pub fn log_source(&self) -> Option<String> {
        let members = self.members();
        let exists = |source: &&String| {
            members
                .iter()
                .flat_map(|member| member.logs())
                .any(|log| log == **source)
        };
        let rank = |member: &&&PodRow| {
            let phases = [
                Phase::Failed,
                Phase::Running,
                Phase::Succeeded,
                Phase::Pending,
            ];
            (
                phases.iter().position(|phase| *phase == member.pod.phase),
                member.pod.failure.as_ref().map(|end| end.at),
            )
        };
        let known = [&self.target.log, &self.log.source]
            .into_iter()
            .find(exists)
            .cloned();
        known.or_else(|| members.iter().min_by_key(rank)?.logs().next())
    }

    /// The work's events, and the warnings about its objects and pods. Newest first.
    pub fn all_events(&self) -> Vec<(Time, &str, &KubeEvent)> {
        let items = self
            .work()
            .into_iter()
            .flat_map(|work| &work.record)
            .flat_map(|record| &record.items);
        let pods = self
            .pods
            .rows
            .values()
            .map(|member| member.pod.uid.as_str());
        let uids =
            std::collections::BTreeSet::from_iter(items.map(|item| item.uid.as_str()).chain(pods));
        let is_ours = |uid: &str| !uid.is_empty() && uids.contains(uid);
        let own = self.work().map(Work::event_uid);
        let is_own = |event: &KubeEvent| own == Some(&event.involved_object.uid);
        let is_gang = self.work().is_some_and(|work| work.kind() == Kind::GANG);
        let events = self
            .events
            .rows
            .iter()
            .filter(|(_, event)| !is_gang || is_ours(&event.involved_object.uid));
        let warnings = self.warnings.rows.iter();
        let warnings =
            warnings.filter(|(_, event)| is_ours(&event.involved_object.uid) && !is_own(event));
        let all = events.chain(warnings);
        let mut all = Vec::from_iter(
            all.map(|(id, one)| (one.last_timestamp.unwrap_or(id.created.0), &*id.name, one)),
        );
        all.sort_by_key(|(at, name, _)| std::cmp::Reverse((*at, *name)));
        all
    }

    /// The UI of a running Spark driver.
    pub fn spark_ui(&self) -> Option<SparkUi> {
        let work = self.work().filter(|work| {
            work.summary().state.is_active() && work.object.meta.deleted.is_none()
        })?;
        let info = work.object.read::<Value>().ok()?["status"]["driverInfo"].clone();
        let address = ["webUIIngressAddress", "webUIAddress"]
            .into_iter()
            .find_map(|field| info[field].as_str());
        let port_forward = self.pods.rows.values().find_map(
            |PodRow {
                 pod, spark_ui_port, ..
             }| {
                let port = spark_ui_port.filter(|_| pod.phase == Phase::Running)?;
                Some(format!(
                    "kubectl port-forward -n {} {} 4040:{port}",
                    self.target.namespace, pod.name
                ))
            },
        );
        Some(SparkUi {
            address: address.unwrap_or_default().into(),
            port_forward,
        })
        .filter(|ui| *ui != SparkUi::default())
    }
}
