//! Reads all that admission depends on, as far as the user may: the whole cluster, or else the session's namespace.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{OptionFuture, join_all};
use muster_api::{GroupKind, Labels, QueueSpec, State, labels, names};
use muster_dialects::subtree;
use muster_dispatch::FitKind;
use muster_engine::{Collection, Request, Snapshot, SnapshotInput, Source};
use muster_engine::{policy_check, toleration_probe};
use muster_workload::view::{Node, Raw};
use serde::Deserialize;

use super::{Session, deployment, discover, send};
use crate::app::api_error::{ApiError, FetchError};
use crate::app::report::{Kind, Work};

const LIVE: (&str, &str) = (
    "fieldSelector",
    "status.phase!=Succeeded,status.phase!=Failed",
);

impl Session {
    /// Lists the whole cluster, or if that is forbidden, the session's namespace. The flag is true for the whole
    /// cluster.
    pub async fn list_visible(
        &self,
        of: &Collection,
        query: &[(&str, &str)],
    ) -> Result<(Vec<Raw>, bool), ApiError> {
        match self.list(of, "", query).await {
            Err(error) if error.code == Some(403) => {
                Ok((self.list(of, &self.namespace, query).await?, false))
            }
            all => Ok((all?, true)),
        }
    }

    /// Like `list_visible`, for the work of every dialect.
    pub async fn visible_work(&self) -> (Vec<Work>, bool) {
        let mut all = self.work("", &[]).await;
        if !all.unread.is_empty() {
            all.work
                .retain(|work| work.object.meta.namespace != self.namespace);
            all.work.extend(self.work(&self.namespace, &[]).await.work);
        }
        (all.work, all.unread.is_empty())
    }
}

/// Which objects of a kind the snapshot needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Needed {
    #[default]
    None,
    /// Those that have a wrapper's labels.
    Items,
    /// Plain work has no such labels. Its gated pods are traced to it through their owners, so that a ResourceQuota
    /// does not count them twice.
    All,
}

/// The kinds that can lie between plain work of this kind and its pods.
fn kinds_below(kind: Kind) -> impl Iterator<Item = Kind> {
    let below: &[&str] = match kind.name {
        "Deployment" => &["ReplicaSet"],
        "LeaderWorkerSet" => &["StatefulSet"],
        "JobSet" | "MPIJob" | "RayCluster" => &["Job"],
        "RayJob" => &["RayCluster", "Job"],
        "TrainJob" => &["JobSet", "Job"],
        _ => &[],
    };
    Kind::related().filter(|kind| below.contains(&kind.name))
}

/// The kinds of open wrappers' items. The objects are needed of plain work, and of running items that have pods.
fn item_kinds(work: &[Work]) -> BTreeMap<GroupKind, Needed> {
    let mut kinds = BTreeMap::<_, Needed>::new();
    let mut need = |kind: GroupKind, needed: Needed| {
        let known = kinds.entry(kind).or_default();
        *known = needed.max(*known);
    };
    for work in work.iter().filter(|work| !work.summary().state.is_final()) {
        let is_active = work
            .record
            .as_ref()
            .is_some_and(|record| record.state.is_active());
        for item in work.items().iter().filter(|item| !item.kind.is_empty()) {
            let has_pods = is_active && !item.task_groups.is_empty();
            let needed = if has_pods {
                Needed::Items
            } else {
                Needed::None
            };
            need(GroupKind::of(&item.api_version, &item.kind), needed);
        }
        for kind in work.plain.iter().map(|plain| plain.object_kind()) {
            kinds_below(kind)
                .chain([kind])
                .for_each(|kind| need(kind.group_kind(), Needed::All));
        }
    }
    kinds.remove(&GroupKind::POD);
    kinds
}

async fn read_items(
    session: &Session,
    kinds: &BTreeMap<GroupKind, Needed>,
    sight: &mut SnapshotInput,
) {
    let read = async |(kind, needed): (&GroupKind, &Needed)| {
        let served = discover(&session.client, kind).await.ok()??;
        let all = Collection::all(&served.api_version, &served.plural);
        let list = match needed {
            Needed::None => Ok(Default::default()),
            Needed::Items => {
                session
                    .list_visible(&all, &[("labelSelector", labels::WRAPPER_UID)])
                    .await
            }
            Needed::All => session.list_visible(&all, &[]).await,
        };
        Some((kind.clone(), served, list))
    };
    let has_quotas = sight
        .objects
        .iter()
        .any(|(source, all)| *source == Source::Quotas && !all.is_empty());
    let reads = Vec::from_iter(kinds.iter().map(read));
    for (kind, served, list) in join_all(reads).await.into_iter().flatten() {
        if list.is_err() && has_quotas && kinds[&kind] == Needed::All {
            let loss = "a ResourceQuota may count their gated pods twice";
            sight
                .unseen
                .push(format!("{} cannot be listed, so {loss}", served.plural));
        }
        // Without its object, an item counts as it was booked.
        sight
            .objects
            .push((Source::Items(kind.clone()), list.unwrap_or_default().0));
        sight.kinds.push((kind, served));
    }
}

/// Reads the ConfigMaps that the waiting work of the session's namespace is translated from.
async fn read_inputs(session: &Session, work: &[Work], sight: &mut SnapshotInput) {
    #[derive(Deserialize)]
    struct ConfigMap {
        #[serde(default)]
        data: Labels,
    }
    let waits = |work: &&Work| {
        work.record
            .as_ref()
            .is_none_or(|record| record.state == State::Pending)
    };
    let own = work
        .iter()
        .filter(|work| work.object.meta.namespace == session.namespace)
        .filter(waits);
    let names =
        BTreeSet::from_iter(own.flat_map(|work| work.dialect.config_map_names(&work.object)));
    for name in names.into_iter().filter(|name| names::is_plain_name(name)) {
        let path = Collection::all("v1", "configmaps").object_path(&session.namespace, &name);
        if let Ok(ConfigMap { data }) = session.call(Request::get(path)).await {
            sight
                .config_maps
                .insert((session.namespace.as_str().into(), name), data);
        }
    }
}

/// Reads volumes and devices. Without the nodes, only what decides the charge for a claim is of use.
async fn read_fit_kinds(session: &Session, sight: &mut SnapshotInput) -> Result<(), FetchError> {
    use FitKind::*;
    let has_nodes = sight.has_nodes;
    let is_of_use = |kind: &FitKind| {
        has_nodes
            || matches!(
                kind,
                DeviceClasses | ResourceClaims | ResourceClaimTemplates
            )
    };
    let read = async |kind: FitKind| {
        let of = Collection::all(kind.api_version(), kind.plural());
        let list = match kind {
            VolumeClaims | ResourceClaims | ResourceClaimTemplates => {
                session.list_visible(&of, &[]).await
            }
            _ => session.list(&of, "", &[]).await.map(|all| (all, true)),
        };
        (kind, list)
    };
    for (kind, list) in join_all(FitKind::ALL.into_iter().filter(is_of_use).map(read)).await {
        let (objects, is_whole) = match list {
            Ok(list) => list,
            Err(ApiError {
                code: Some(403), ..
            }) => (Vec::new(), false),
            // Before Kubernetes 1.34 there is no API of devices.
            Err(ApiError {
                code: Some(404), ..
            }) => (Vec::new(), true),
            Err(cause) => {
                return Err(FetchError::List {
                    what: kind.plural().into(),
                    cause,
                });
            }
        };
        sight.objects.push((Source::Fit(kind), objects));
        sight.unread_fit_kinds.extend((!is_whole).then_some(kind));
    }
    if has_nodes && !sight.unread_fit_kinds.is_empty() {
        let plurals =
            Vec::from_iter(sight.unread_fit_kinds.iter().map(|kind| kind.plural())).join(", ");
        sight.unseen.push(format!("you may not list all {plurals}, so work that may need them is not checked against the nodes"));
    }
    Ok(())
}

/// Asks as the controller does, in the session's namespace.
async fn read_added_tolerations(session: &Session, sight: &mut SnapshotInput) {
    #[derive(Deserialize)]
    struct Queue {
        spec: QueueSpec,
    }
    let taints_of = |source: &Source, object: &Raw| match source {
        Source::Nodes => Some(Node::read(object).ok()?.taints),
        Source::Queues => {
            let pools = object.read::<Queue>().ok()?.spec.elastic_pools;
            Some(pools.into_iter().flat_map(|pool| pool.taints).collect())
        }
        _ => None,
    };
    let mut taints = (sight.objects.iter())
        .flat_map(|(source, all)| {
            all.iter()
                .filter_map(move |object| taints_of(source, object))
        })
        .flatten();
    if !sight.has_nodes || !taints.any(|taint| toleration_probe::matters_for(&taint)) {
        return;
    }
    for states_amounts in [false, true] {
        let request = toleration_probe::request(&session.namespace, states_amounts);
        if let Some(runs) = toleration_probe::answer(&send(&session.client, request).await) {
            sight.tolerates_extended_resources = runs;
            return;
        }
    }
    sight.tolerates_extended_resources = true;
    sight.unseen.push(format!(
        "a dry run of a pod in namespace {} was refused, so pods are taken to tolerate the taints that are named after their resources",
        session.namespace
    ));
}

/// `candidates` are not in the cluster, and are added as if they were waiting. Each needs a namespace and a UID. With
/// `asked`, the snapshot need only explain that waiting work.
pub async fn read_snapshot(
    session: &Session,
    candidates: &[Work],
    asked: Option<&Work>,
) -> Result<Snapshot, FetchError> {
    let core = |plural| Collection::all("v1", plural);
    let sources = [
        (
            Source::Queues,
            Collection::of(&QueueSpec::NAMES),
            "no queue's limit is shown",
        ),
        (
            Source::Nodes,
            core("nodes"),
            "whether it fits the nodes is not checked",
        ),
        (
            Source::Namespaces,
            core("namespaces"),
            "whether its namespace may use the queue is not checked",
        ),
        (
            Source::PriorityClasses,
            Collection::all("scheduling.k8s.io/v1", "priorityclasses"),
            "",
        ),
        (
            Source::RuntimeClasses,
            Collection::all("node.k8s.io/v1", "runtimeclasses"),
            "",
        ),
        (
            Source::LimitRanges,
            core("limitranges"),
            "their default requests are not counted",
        ),
        (Source::Quotas, core("resourcequotas"), "none is shown"),
        (
            Source::Pods,
            core("pods"),
            "what is in use may be understated",
        ),
    ];
    let lists = join_all(sources.iter().map(|(source, of, _)| async move {
        match source {
            Source::Pods => session.list_visible(of, &[LIVE]).await,
            Source::LimitRanges | Source::Quotas => session.list_visible(of, &[]).await,
            Source::Namespaces => match session.list(of, "", &[]).await {
                // A tenant may read its own, which decides its default queue and the queues that it may use.
                Err(error) if error.code == Some(403) => {
                    let own = session
                        .call(Request::get(of.object_path("", &session.namespace)))
                        .await;
                    Ok((vec![own.map_err(|_| error)?], false))
                }
                all => Ok((all?, true)),
            },
            _ => Ok((session.list(of, "", &[]).await?, true)),
        }
    }));
    let work = async {
        match OptionFuture::from(asked.map(|asked| session.competitors(asked))).await {
            Some(Some(work)) => ((work, true), true),
            _ => (session.visible_work().await, false),
        }
    };
    let (lists, ((mut work, has_all_work), has_only_competitors), (controllers, mut options)) =
        tokio::join!(lists, work, deployment::controllers(session));
    let has_flags =
        matches!(controllers.as_deref(), Ok([first, ..]) if first.unread_flags.is_none());
    let mut sight = SnapshotInput {
        has_nodes: true,
        has_all_work,
        has_only_competitors,
        has_flags,
        ..SnapshotInput::default()
    };
    for ((source, of, loss), list) in sources.into_iter().zip(lists) {
        let is_whole = matches!(list, Ok((_, true)));
        sight.has_nodes &= is_whole || !matches!(source, Source::Nodes | Source::Pods);
        sight.has_all_work &= is_whole || source != Source::Pods;
        match list {
            Ok((objects, _)) => sight.objects.push((source, objects)),
            Err(ApiError {
                code: Some(403), ..
            }) if loss.is_empty() => {}
            Err(ApiError {
                code: Some(403), ..
            }) => sight
                .unseen
                .push(format!("you may not list {}, so {loss}", of.plural)),
            Err(cause) => {
                return Err(FetchError::List {
                    what: of.plural.to_string(),
                    cause,
                });
            }
        }
    }
    if !sight.has_all_work {
        let loss = "their work counts only in the Queues' totals, and not on nodes";
        sight.unseen.push(format!(
            "you may not list the work and pods of other namespaces, so {loss}"
        ));
    }
    read_fit_kinds(session, &mut sight).await?;
    read_added_tolerations(session, &mut sight).await;
    for names in &subtree::NAMES {
        let objects = session
            .list(&Collection::of(names), "", &[])
            .await
            .unwrap_or_default();
        sight
            .custom
            .extend(objects.into_iter().map(|object| (names, object)));
    }
    let kinds = item_kinds(&work);
    let has_gang = work.iter().any(|work| work.kind() == Kind::GANG);
    read_items(session, &kinds, &mut sight).await;
    work.extend_from_slice(candidates);
    read_inputs(session, &work, &mut sight).await;
    sight
        .custom
        .extend(work.into_iter().map(|work| (work.names(), work.object)));
    // The user may be unable to read the controller's flags. An API that has wrappers with records must be enabled.
    if !has_flags || candidates.is_empty() {
        options.disable.clear();
    }
    // Only candidates need the admission policy read. For existing work, the record says whether it is missing.
    if has_flags && !candidates.is_empty() {
        for (source, of) in policy_check::sources() {
            sight.objects.extend(
                session
                    .list(&of, "", &[])
                    .await
                    .ok()
                    .map(|objects| (source, objects)),
            );
        }
    }
    let mut settings = options.settings()?;
    // Without the controller's flags, the pods of a gang that has Kueue's labels must still be found.
    settings.plain.kueue_labels |= !has_flags && has_gang;
    kinds
        .into_keys()
        .for_each(|kind| _ = settings.allowed.allow(kind.into()));
    Ok(Snapshot::new(
        settings,
        sight,
        jiff::Timestamp::now().into(),
    ))
}
