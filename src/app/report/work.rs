//! A wrapper of any dialect, as a user reads it from the cluster. The Wrapper of plain work goes by the kind and the
//! name of the user's own object.

use std::sync::Arc;

use muster_api::crd::Names;
use muster_api::{ItemStatus, State, Time, WrapperSpec, WrapperStatus, labels, usage};
use muster_dialects::Dialect;
use muster_engine::Collection;
use muster_workload::view::{Membership, Raw};
use smol_str::SmolStr;

use super::Kind;
use super::plain::Plain;

#[derive(Clone)]
pub struct Work {
    pub dialect: Arc<dyn Dialect>,
    pub object: Raw,
    /// `None` until Muster has written to it, and for what another operator has run.
    pub record: Option<WrapperStatus>,
    /// What `object` stands for, if it is the Wrapper of plain work.
    pub plain: Option<Plain>,
}

impl Work {
    pub fn new(dialect: &Arc<dyn Dialect>, object: Raw) -> Self {
        let is_native = *dialect.names() == WrapperSpec::NAMES;
        Self {
            plain: is_native.then(|| Plain::of(&object)).flatten(),
            dialect: dialect.clone(),
            record: dialect.record(&object).ok().flatten(),
            object,
        }
    }

    #[cfg(test)]
    pub fn example(kind: &str, yaml: &str) -> Self {
        let object: Raw =
            serde_json::from_str(&muster_api::testing::yaml::<serde_json::Value>(yaml).to_string())
                .unwrap();
        let all = muster_dialects::known();
        all.iter()
            .map(|dialect| Self::new(dialect, object.clone()))
            .find(|work| Kind::of(work.names()).is_called(kind))
            .unwrap()
    }

    /// The Wrapper that the controller would make for `existing`.
    #[cfg(test)]
    pub fn plain_example(existing: &str, status: &str) -> Self {
        use muster_api::testing::yaml;
        let wanted = muster_workload::plain::WantedWrapper::new(
            yaml(existing),
            Vec::new(),
            Default::default(),
        );
        let mut object = wanted.object();
        (object["metadata"]["namespace"], object["metadata"]["uid"]) = ("team".into(), "w".into());
        object["status"] = yaml(status);
        Self::example("wrapper", &object.to_string())
    }

    /// The names of the kind that `object` has.
    pub fn names(&self) -> &'static Names {
        self.dialect.names()
    }

    pub fn path(&self) -> String {
        Collection::of(self.names())
            .object_path(&self.object.meta.namespace, &self.object.meta.name)
    }

    pub fn items(&self) -> &[ItemStatus] {
        self.record.as_ref().map_or(&[], |record| &record.items)
    }

    /// The page of an ended Spark application in the history server.
    pub fn history_url(&self) -> Option<String> {
        self.record
            .as_ref()
            .filter(|record| record.state.is_final() && record.attempt > 0)?;
        let status: serde_json::Value = muster_dialects::read_status(&self.object).ok()??;
        let of_driver = self
            .plain
            .as_ref()
            .and(self.object.meta.annotations.get(labels::HISTORY_URL));
        status["historyUrl"]
            .as_str()
            .map(Into::into)
            .or(of_driver.cloned())
    }

    /// Selects its pods by label. An item that is a wrapper gives its pods its own UID.
    pub fn pod_selector(&self) -> String {
        let uids = self
            .inner_uids()
            .fold(self.object.meta.uid.to_string(), |uids, uid| {
                format!("{uids},{uid}")
            });
        format!("{} in ({uids})", labels::WRAPPER_UID)
    }

    /// Whether an object of its namespace is the work's own object, one of its items or one of its pods, as far as that
    /// object alone shows.
    pub fn has_part(&self, kind: Kind, object: &Raw) -> bool {
        let (own, member) = (&self.object.meta, object.meta.membership());
        let is_plain_part = |plain: &Plain| {
            (kind == plain.object_kind() && plain.is(&object.meta, own))
                || (kind == Kind::POD && plain.has_made(object))
        };
        member.is_some_and(|member| member.wrapper == own.uid)
            || self.plain.as_ref().is_some_and(is_plain_part)
    }

    /// The item of one of its pods. Plain work has only one, and its gated pods have no labels that name it.
    pub fn item_of(&self, pod: Option<&Membership>) -> Option<&ItemStatus> {
        if self.plain.is_some() {
            return self.items().first();
        }
        let pod = pod?;
        let is_own = pod.wrapper == self.object.meta.uid;
        self.items().iter().find(|item| {
            if is_own {
                pod.item == item.name
            } else {
                pod.wrapper == item.uid
            }
        })
    }

    /// `Ok` if the work has reached or passed `goal`, its final state if it ended otherwise, and `None` while it may
    /// still get there.
    pub fn reached(&self, goal: State) -> Option<Result<(), State>> {
        const WAY: [State; 4] = [
            State::Starting,
            State::Running,
            State::RunningHoldCompletion,
            State::Completed,
        ];
        let is_stale =
            |record: &WrapperStatus| record.observed_generation < self.object.meta.generation;
        if self.dialect.reruns_when_edited() && self.record.as_ref().is_some_and(is_stale) {
            return None;
        }
        let state = self.summary().state;
        let is_past = WAY
            .iter()
            .skip_while(|step| **step != goal)
            .any(|step| *step == state);
        if state == goal || is_past {
            Some(Ok(()))
        } else {
            state.is_final().then_some(Err(state))
        }
    }

    /// The kind under which it is shown.
    pub fn kind(&self) -> Kind {
        self.plain
            .as_ref()
            .map_or(Kind::of(self.names()), |plain| plain.kind)
    }

    /// The name under which it is shown.
    pub fn name(&self) -> &str {
        self.plain
            .as_ref()
            .map_or(&self.object.meta.name, |plain| &plain.existing.name)
    }

    /// As `kubectl get -o name` writes it.
    pub fn reference(&self) -> String {
        self.kind().reference(self.name())
    }

    /// Its name in a sentence, such as `train` or `job/train`.
    pub fn title(&self) -> String {
        self.plain
            .as_ref()
            .map_or_else(|| self.name().into(), |plain| plain.existing.title())
    }

    /// Who submitted it, if that was recorded.
    pub fn submitter(&self) -> Option<&str> {
        let recorded = self.record.as_ref().map(|record| &record.user);
        let user = recorded.or(self.object.meta.annotations.get(labels::USER));
        user.map(String::as_str).filter(|user| !user.is_empty())
    }

    /// The user that it counts for.
    pub fn user(&self) -> SmolStr {
        usage::user_or_namespace(
            self.submitter().unwrap_or_default(),
            &self.object.meta.namespace,
        )
    }

    pub fn created(&self) -> Option<Time> {
        let own = self.plain.as_ref().map(|plain| plain.existing.created_at);
        own.or(self.object.meta.created)
    }

    /// The UID of the object that has its events. A gang's are on its pods.
    pub fn event_uid(&self) -> &str {
        match &self.plain {
            Some(plain) if plain.kind != Kind::GANG => &plain.existing.uid,
            _ => &self.object.meta.uid,
        }
    }

    /// The field selector for its events, other than the warnings about its parts. That of a gang also selects the
    /// events of other pods.
    pub fn event_selector(&self) -> String {
        match self.kind() {
            Kind::GANG => "involvedObject.kind=Pod,source=muster,type=Normal".into(),
            _ => format!("involvedObject.uid={}", self.event_uid()),
        }
    }

    /// The UIDs of its items that are wrappers.
    pub fn inner_uids(&self) -> impl Iterator<Item = &str> {
        let dialects = muster_dialects::known();
        let is_wrapper = move |item: &&ItemStatus| {
            dialects
                .iter()
                .any(|dialect| dialect.names().kind == item.kind)
        };
        self.items()
            .iter()
            .filter(|item| !item.uid.is_empty())
            .filter(is_wrapper)
            .map(|item| item.uid.as_str())
    }
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::raw;

    use super::*;

    const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, name: web, uid: d}";
    const MPI: &str = "{apiVersion: v1, kind: Pod, name: mpi}";

    #[test]
    fn plain_work_goes_by_its_own_kind_and_name() {
        for (existing, names) in [
            (WEB, ["deployment.apps/web", "deployment/web"]),
            (MPI, ["gang/mpi", "gang/mpi"]),
            (
                "{apiVersion: v1, kind: Pod, name: mpi, uid: p}",
                ["pod/mpi", "pod/mpi"],
            ),
        ] {
            let work = Work::plain_example(existing, "null");
            assert_eq!([work.reference(), work.title()], names);
            let word = names[0].split('/').next().unwrap();
            assert!(work.kind().is_called(word));
        }
    }

    #[test]
    fn a_wrapper_that_the_controller_would_not_have_made_keeps_its_own_name() {
        for existing in [
            "{apiVersion: v1, kind: Secret, name: a, uid: s}",
            "{apiVersion: batch/v1, kind: Job, name: ../a, uid: j}",
            "{apiVersion: batch/v1/x, kind: Job, name: a, uid: j}",
        ] {
            assert_eq!(Work::plain_example(existing, "null").kind().name, "Wrapper");
        }
        let metadata = "{name: mine, labels: {muster.dev/object: web}}";
        let renamed = format!("{{metadata: {metadata}, spec: {{items: [{{existing: {WEB}}}]}}}}");
        assert_eq!(
            Work::example("wrapper", &renamed).reference(),
            "wrapper.muster.dev/mine"
        );
    }

    #[test]
    fn a_gated_pod_is_known_without_the_wrappers_labels() {
        let has = |work, metadata: &str| {
            let pod = raw(&format!("{{metadata: {{uid: p, {metadata}}}}}"));
            Work::plain_example(work, "null").has_part(Kind::POD, &pod)
        };
        let of_set = |name| {
            let owner = format!(
                "{{apiVersion: apps/v1, kind: ReplicaSet, name: {name}, uid: r, controller: true}}"
            );
            format!("labels: {{pod-template-hash: abc}}, ownerReferences: [{owner}]")
        };
        assert!(has(WEB, &of_set("web-abc")) && !has(WEB, &of_set("web-2-abc")));
        assert!(has(MPI, "labels: {muster.dev/group: mpi}") && !has(MPI, "name: mpi"));
        assert!(!has(
            MPI,
            "labels: {muster.dev/group: mpi, muster.dev/wrapper-uid: earlier}"
        ));
    }
}
