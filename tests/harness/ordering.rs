//! Makes the controller see a test's steps in the order in which the test took them.
//!
//! The controller has one watch for each resource, and Kubernetes keeps no order between watches: a wrapper can arrive
//! before the quota that was created first. So the client notes the versions that a test has written or read, and
//! before the test's next write the scenario waits until the controller's watches have shown them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::*;

/// Stands for a version that no answer tells, such as that of a deletion. Only a new list can show what it was.
const UNKNOWN: u64 = u64::MAX;
/// Stands for every resource but the CRDs, whose lists are slow.
const MOST: &str = "*";
const DEFINITIONS: &str = "customresourcedefinitions";

thread_local! {
    /// By API version and resource, such as `v1/pods`. Each test has a thread of its own.
    static OBSERVED: RefCell<BTreeMap<String, u64>> = RefCell::default();
    /// Every key that `OBSERVED` has had.
    static TOUCHED: RefCell<BTreeSet<String>> = RefCell::default();
}

#[derive(Deserialize)]
struct Answer {
    metadata: Metadata,
    items: Option<Vec<Answer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
}

impl Answer {
    fn version(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or(UNKNOWN)
    }
}

/// An entry of the controller's `/watches`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Watch {
    api_version: String,
    resource: String,
    namespace: String,
    label: Option<String>,
    name: Option<String>,
    listed: bool,
    failing: bool,
    objects: usize,
    resource_version: u64,
}

#[derive(Deserialize)]
struct Progress {
    ready: bool,
    watches: Vec<Watch>,
}

impl Watch {
    /// The path that lists what it watches.
    fn path(&self) -> String {
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let namespace = if self.namespace.is_empty() {
            "".into()
        } else {
            format!("/namespaces/{}", self.namespace)
        };
        let label = self.label.as_deref().unwrap_or_default();
        let name = self
            .name
            .as_ref()
            .map(|name| format!("metadata.name%3D{name}"))
            .unwrap_or_default();
        format!(
            "/{root}/{}{namespace}/{}?labelSelector={label}&fieldSelector={name}",
            self.api_version, self.resource
        )
    }

    fn version_needed(&self, observed: &BTreeMap<String, u64>) -> Option<u64> {
        let any = observed.get(MOST).filter(|_| self.resource != DEFINITIONS);
        any.or(observed.get(&format!("{}/{}", self.api_version, self.resource)))
            .copied()
    }

    /// A watch that has shown the newest object of a list can lack only deletions, which the count reveals.
    fn has_shown(&self, list: &Answer) -> bool {
        let objects = list.items.as_deref().unwrap_or_default();
        let has_newest = objects
            .iter()
            .all(|object| object.version() <= self.resource_version);
        self.resource_version >= list.version() || (has_newest && self.objects == objects.len())
    }
}

/// Such as `batch/v1/jobs`, for any path of a Job or of its collection.
fn resource_of(path: &str) -> Option<String> {
    let steps = Vec::from_iter(
        path.split('?')
            .next()?
            .split('/')
            .filter(|step| !step.is_empty()),
    );
    let (version, rest) = match steps.as_slice() {
        ["api", version, rest @ ..] => (version.to_string(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return None,
    };
    match rest {
        ["namespaces", _, resource, ..] | [resource, ..] => Some(format!("{version}/{resource}")),
        [] => None,
    }
}

/// False if this test has neither made a request about the kind nor run a command that writes.
pub(super) fn may_have_created(kind: Kind) -> bool {
    let resource = format!("{}/{}", kind.api_version, kind.plural());
    kind == WRAPPER
        || TOUCHED.with_borrow(|touched| touched.contains(MOST) || touched.contains(&resource))
}

fn note(resource: String, version: u64) {
    TOUCHED.with_borrow_mut(|touched| touched.insert(resource.clone()));
    OBSERVED.with_borrow_mut(|observed| {
        let known = observed.entry(resource).or_default();
        *known = version.max(*known);
    });
}

/// `body` is `None` if the object was not found.
pub(super) fn note_answer(method: &str, path: &str, body: Option<&str>) {
    let Some(resource) = resource_of(path) else {
        return;
    };
    let answer = body.and_then(|body| serde_json::from_str::<Answer>(body).ok());
    let object = answer.filter(|answer| answer.items.is_none() && method != "DELETE");
    // A patch that removes the last finalizer deletes the object, and is answered with its previous version.
    let may_be_gone =
        method != "GET" && body.is_some_and(|body| body.contains("\"deletionTimestamp\""));
    note(
        resource,
        object
            .filter(|_| !may_be_gone)
            .map_or(UNKNOWN, |object| object.version()),
    );
}

/// Whether these arguments of kubectl or muster change nothing in the cluster.
pub(super) fn only_reads(arguments: &[&str]) -> bool {
    let verbs = [
        "get", "describe", "explain", "auth", "wait", "logs", "list", "why", "queues", "check",
        "doctor",
    ];
    arguments.first().is_some_and(|verb| verbs.contains(verb))
}

/// For a command that may have written anything.
pub(super) fn note_command(arguments: &[&str], input: &str) {
    note(MOST.into(), UNKNOWN);
    if arguments
        .iter()
        .any(|word| word.contains("crd") || *word == "install")
        || input.contains(DEFINITION.name)
    {
        note(format!("{}/{DEFINITIONS}", DEFINITION.api_version), UNKNOWN);
    }
}

/// Runs requests that are no step of the test.
pub(super) fn unobserved<T>(requests: impl FnOnce() -> T) -> T {
    let observed = OBSERVED.take();
    let result = requests();
    OBSERVED.set(observed);
    result
}

impl Lab {
    /// Comes before a write to this path. Its own watch keeps the order within one resource.
    #[track_caller]
    pub(super) fn before_writing(&self, path: &str) {
        let own = resource_of(path)
            .and_then(|own| OBSERVED.with_borrow_mut(|observed| observed.remove_entry(&own)));
        self.until_controller_has_seen();
        own.into_iter()
            .for_each(|(resource, version)| note(resource, version));
    }

    /// Waits until the controller's watches have shown all that this thread has written or read. A controller that is
    /// started later lists everything afresh.
    #[track_caller]
    pub fn until_controller_has_seen(&self) {
        let observed = OBSERVED.take();
        if observed.is_empty() || !self.has_controller() {
            return;
        }
        let mut lists = BTreeMap::new();
        self.wait("the controller's watches", || {
            let progress: Progress =
                serde_json::from_str(&self.ask_controller("/watches")?).unwrap();
            if !progress.ready {
                return Err("its caches are still being filled".into());
            }
            let mut is_behind = |watch: &Watch| match watch.version_needed(&observed) {
                None => false,
                Some(_) if !watch.listed => !watch.failing,
                Some(version) if version <= watch.resource_version => false,
                // The watch may never show that version: its selector can leave the object out.
                Some(_) => {
                    let list = lists
                        .entry(watch.path())
                        .or_insert_with_key(|path| self.list_versions(path));
                    list.as_ref().is_some_and(|list| !watch.has_shown(list))
                }
            };
            let behind = Vec::from_iter(progress.watches.iter().filter(|watch| is_behind(watch)));
            if behind.is_empty() {
                Ok(())
            } else {
                Err(format!("{behind:#?}"))
            }
        });
    }

    /// `None` if the resource is not served any more.
    fn list_versions(&self, path: &str) -> Option<Answer> {
        match self.cluster.api.metadata(path) {
            Err(Refusal { code: 404, .. }) => None,
            text => Some(serde_json::from_str(&text.unwrap()).unwrap()),
        }
    }
}
