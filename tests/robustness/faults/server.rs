//! The in-memory API server's answers to the requests and watches that the engine makes. `real.rs` compares them with a
//! real server's.

use std::collections::VecDeque;
use std::rc::Rc;

use http::Method;
use muster_engine::{Collection, Event, Reply, Request};
use serde_json::{Value, json};

use super::object::{Id, JOBS, Object, PODS, USAGE_RECORDS, list, text};
use super::store::{CONFLICT, Change, NOT_FOUND, Refusal, Store};

/// What a path names, and whether that is its status. The name is empty for a collection.
pub fn target(request: &Request) -> (Id, bool) {
    let path = request.path.split('?').next().unwrap();
    let steps: Vec<_> = path.split('/').skip(1).collect();
    let (api_version, rest) = steps[1..].split_at(if steps[0] == "api" { 1 } else { 2 });
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        rest => ("", rest),
    };
    let collection = format!("{}/{}", api_version.join("/"), rest[0]);
    (
        Id::new(&collection, namespace, rest.get(1).unwrap_or(&"")),
        rest.get(2) == Some(&"status"),
    )
}

pub fn is_ungate(request: &Request) -> bool {
    request.method == Method::PATCH
        && request.path.contains("/pods/")
        && request.body.contains("schedulingGates")
}

pub fn is_creation(request: &Request) -> bool {
    request.method == Method::POST
        && !request.path.contains("dryRun=All")
        && !request.path.contains("/events")
}

fn is_custom(id: &Id) -> bool {
    id.collection.contains('.')
}

/// Of a strategic merge, the directives and keyed lists that the engine uses. All else that it sends merges as plain JSON.
fn merge_strategically(tree: &mut Value, mut patch: Value) {
    let finalizers = patch["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("$deleteFromPrimitiveList/finalizers");
    if let Some(unwanted) = finalizers {
        let kept = list(&tree["metadata"]["finalizers"])
            .iter()
            .filter(|name| !list(&unwanted).contains(name));
        patch["metadata"]["finalizers"] = kept.cloned().collect();
    }
    if let Some(gates) = patch.pointer_mut("/spec/schedulingGates") {
        let (deleted, added): (Vec<_>, Vec<_>) = list(gates)
            .iter()
            .partition(|gate| gate["$patch"] == "delete");
        let kept = list(&tree["spec"]["schedulingGates"]).iter();
        let kept = kept.filter(|gate| deleted.iter().all(|other| other["name"] != gate["name"]));
        *gates = kept.chain(added).cloned().collect();
    }
    if let Some(conditions) = patch.pointer_mut("/status/conditions") {
        let kept = list(&tree["status"]["conditions"]).iter();
        let kept = kept.filter(|old| {
            list(conditions)
                .iter()
                .all(|new| new["type"] != old["type"])
        });
        *conditions = list(conditions).iter().chain(kept).cloned().collect();
    }
    json_patch::merge(tree, &patch);
}

fn patched(old: &Object, content_type: &str, patch: Value) -> Result<Value, Refusal> {
    let mut tree = old.tree.clone();
    match content_type {
        "application/json-patch+json" => {
            let operations: json_patch::Patch = serde_json::from_value(patch).unwrap();
            json_patch::patch(&mut tree, &operations)
                .map_err(|_| (422, "the patch does not apply"))?;
        }
        // An apply is only ever of an object that has no other manager.
        "application/apply-patch+yaml" if old.id.collection == USAGE_RECORDS => {
            tree["spec"] = patch["spec"].clone()
        }
        "application/merge-patch+json" | "application/apply-patch+yaml" => {
            json_patch::merge(&mut tree, &patch)
        }
        _ if is_custom(&old.id) => {
            return Err((415, "a custom resource takes no strategic merge patch"));
        }
        _ => merge_strategically(&mut tree, patch),
    }
    for (part, key) in [("metadata", "finalizers"), ("spec", "schedulingGates")] {
        if tree[part][key].as_array().is_some_and(Vec::is_empty) {
            tree[part].as_object_mut().unwrap().remove(key);
        }
    }
    Ok(tree)
}

/// Only a Job that is suspended and has no start time may be given other gates. No other edit of a template is modelled.
fn may_take_template(job: &Object, new: &Value) -> bool {
    let mut old = job.tree["spec"]["template"].clone();
    let gates = new["spec"].get("schedulingGates");
    if job.is_suspended() && job.tree["status"]["startTime"].is_null() {
        json_patch::merge(&mut old, &json!({"spec": {"schedulingGates": gates}}));
    }
    old == *new
}

impl Store {
    fn update(
        &mut self,
        old: &Rc<Object>,
        mut new: Value,
        is_status: bool,
    ) -> Result<Rc<Object>, Refusal> {
        if new["metadata"]["resourceVersion"] != old.tree["metadata"]["resourceVersion"] {
            return Err(CONFLICT);
        }
        if new["metadata"]["uid"] != old.uid.as_str() {
            return Err((422, "metadata.uid: field is immutable"));
        }
        if is_status {
            let status = new["status"].take();
            new = Value::from_iter(
                old.tree
                    .as_object()
                    .unwrap()
                    .iter()
                    .filter(|(key, _)| *key != "status")
                    .map(copy),
            );
            new["status"] = status;
            let is_started =
                |job: &Value| job["kind"] == "Job" && !job["status"]["startTime"].is_null();
            if is_started(&old.tree) && !is_started(&new) && !old.is_suspended() {
                return Err((422, "startTime cannot be removed for unsuspended job"));
            }
        } else if old.id.collection == JOBS && !may_take_template(old, &new["spec"]["template"]) {
            return Err((422, "spec.template: field is immutable"));
        } else if old.id.collection == PODS && !old.is_gated && new["spec"] != old.tree["spec"] {
            return Err((422, "pod updates may not change these fields"));
        }
        Ok(self.replace(old, new))
    }

    fn carry_out(&mut self, request: &Request) -> Result<Rc<Object>, Refusal> {
        let (id, is_status) = target(request);
        let mut body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        if request.method == Method::POST {
            body["metadata"]["namespace"] = id.namespace.as_str().into();
            // Nothing reads Muster's own events, so none is kept.
            let dry_run = request.path.contains("dryRun=All") || id.collection == "v1/events";
            return self.create(&id.collection, body, dry_run);
        }
        let is_apply = request.content_type == "application/apply-patch+yaml";
        if is_apply && self.get(&id).is_none() {
            body["metadata"]["namespace"] = id.namespace.as_str().into();
            return self.create(&id.collection, body, false);
        }
        let old = self.get(&id).cloned().ok_or(NOT_FOUND)?;
        let is_other = |uid: &Value| !uid.is_null() && text(uid) != old.uid;
        let is_old = |version: &str| version != old.version.to_string();
        match request.method {
            Method::GET => Ok(old),
            Method::PUT if is_other(&body["metadata"]["uid"]) => Err(CONFLICT),
            Method::PUT if body["metadata"]["resourceVersion"].is_null() => {
                Err((422, "resourceVersion is required"))
            }
            Method::PUT => self.update(&old, body, is_status),
            Method::PATCH => {
                self.update(&old, patched(&old, request.content_type, body)?, is_status)
            }
            Method::DELETE if is_other(&body["preconditions"]["uid"]) => Err(CONFLICT),
            Method::DELETE
                if body["preconditions"]["resourceVersion"]
                    .as_str()
                    .is_some_and(is_old) =>
            {
                Err(CONFLICT)
            }
            Method::DELETE => self.delete(&id, body["gracePeriodSeconds"].as_i64()),
            _ => panic!("{} is not served", request.method),
        }
    }

    pub fn serve(&mut self, request: &Request) -> Reply {
        let done = |body: &str| Reply::Done {
            body: body.into(),
            warnings: Vec::new(),
        };
        let path = request.path.split('?').next().unwrap();
        if request.method == Method::GET && path.ends_with("/events") {
            // None is about a pod, and the engine asks by UID only for those.
            let (namespace, is_for_pod) = (
                target(request).0.namespace,
                request.path.contains("involvedObject.uid"),
            );
            let events = self
                .warnings
                .iter()
                .filter(|(id, _)| id.namespace == namespace && !is_for_pod);
            return done(
                &json!({"items": Vec::from_iter(events.map(|(_, event)| event))}).to_string(),
            );
        }
        if request.method == Method::GET && path.ends_with(USAGE_RECORDS) {
            let items = Vec::from_iter(self.list(USAGE_RECORDS).map(|record| &record.tree));
            return done(&json!({"metadata": {}, "items": items}).to_string());
        }
        match self.carry_out(request) {
            Ok(_) if path.ends_with("/log") => done("the program has ended\n"),
            Ok(object) => done(&object.raw().json.get()),
            Err((code, message)) => Reply::Refused {
                code,
                message: message.into(),
            },
        }
    }
}

fn copy((key, value): (&String, &Value)) -> (String, Value) {
    (key.clone(), value.clone())
}

/// A list and watch, in all namespaces.
pub struct Watch {
    pub collection: String,
    filter: Collection,
    /// How far it has read the history. `None` while it must list.
    pub read: Option<u64>,
    /// What is left to give of a list.
    listed: VecDeque<Event>,
}

impl Watch {
    pub fn new(filter: Collection) -> Self {
        let collection = format!("{}/{}", filter.api_version, filter.plural);
        Self {
            collection,
            filter,
            read: None,
            listed: VecDeque::new(),
        }
    }

    fn covers(&self, object: &Object) -> bool {
        object.id.collection == self.collection
            && self
                .filter
                .label
                .is_none_or(|key| !object.label(key).is_empty())
            && self
                .filter
                .name
                .as_ref()
                .is_none_or(|name| object.id.name == *name)
    }

    pub fn is_listing(&self) -> bool {
        self.read.is_none() || !self.listed.is_empty()
    }

    /// An object that ceases to match is deleted, as it was before.
    fn event(
        &self,
        Change {
            before,
            after,
            is_removal,
        }: &Change,
    ) -> Option<Event> {
        match before.as_ref().filter(|before| self.covers(before)) {
            Some(_) if *is_removal => Some(Event::Deleted(after.raw().clone())),
            _ if self.covers(after) => Some(Event::Applied(after.raw().clone())),
            Some(old) => Some(Event::Deleted(
                Object::new(old.id.clone(), old.tree.clone(), after.version)
                    .raw()
                    .clone(),
            )),
            None => None,
        }
    }

    pub fn next(&mut self, store: &Store) -> Option<Event> {
        let Some(read) = self.read else {
            let covered = store
                .list(&self.collection)
                .filter(|object| self.covers(object));
            self.listed = covered
                .map(|object| Event::Applied(object.raw().clone()))
                .chain([Event::Listed])
                .collect();
            self.read = Some(store.version());
            return Some(Event::Listing);
        };
        self.listed.pop_front().or_else(|| {
            let mut unread = store.history[read as usize..].iter();
            let found = unread.find_map(|change| Some((change.after.version, self.event(change)?)));
            self.read = Some(
                found
                    .as_ref()
                    .map_or(store.version(), |(version, _)| *version),
            );
            found.map(|(_, event)| event)
        })
    }
}
