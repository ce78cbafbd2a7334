//! The in-memory API server's objects, and the history of their changes. A change's position is its resourceVersion.

use std::collections::BTreeMap;
use std::rc::Rc;

use muster_api::{Span, Time};
use serde_json::{Value, json};

use super::object::{Id, Object, PODS, QUOTAS, list, text, time, whole};
use super::webhooks::inject;

const GRACE_SECONDS: i64 = 30;

/// An HTTP status code and its words.
pub type Refusal = (u16, &'static str);
pub const NOT_FOUND: Refusal = (404, "not found");
pub const CONFLICT: Refusal = (409, "the object has been modified");

#[derive(Clone)]
pub struct Change {
    pub before: Option<Rc<Object>>,
    pub after: Rc<Object>,
    pub is_removal: bool,
}

#[derive(Default)]
pub struct Store {
    pub now: Time,
    pub history: Vec<Change>,
    /// By the object that it is about: the last Warning event. Nothing watches events, so they have no history.
    pub warnings: BTreeMap<Id, Value>,
    objects: BTreeMap<Id, Rc<Object>>,
}

impl Store {
    pub fn version(&self) -> u64 {
        self.history.len() as u64
    }

    pub fn get(&self, id: &Id) -> Option<&Rc<Object>> {
        self.objects.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Object>> {
        self.objects.values()
    }

    pub fn list<'a>(&'a self, collection: &'a str) -> impl Iterator<Item = &'a Rc<Object>> + Clone {
        let from = self
            .objects
            .range(Id::new(collection, "", "")..)
            .map(|(_, object)| object);
        from.take_while(move |object| object.id.collection == collection)
    }

    pub fn find(&self, uid: &str) -> Option<&Rc<Object>> {
        self.all().find(|object| object.uid == uid)
    }

    fn commit(&mut self, id: &Id, tree: Value, is_removal: bool) -> Rc<Object> {
        let after = Rc::new(Object::new(id.clone(), tree, self.version() + 1));
        let before = if is_removal {
            self.objects.remove(id)
        } else {
            self.objects.insert(id.clone(), after.clone())
        };
        self.history.push(Change {
            before,
            after: after.clone(),
            is_removal,
        });
        after
    }

    pub fn pods_in(&self, namespace: &str) -> u32 {
        self.list(PODS)
            .filter(|pod| pod.is_live && pod.id.namespace == namespace)
            .count() as u32
    }

    /// The only quota that is modelled is one of pods.
    pub fn pod_quota(&self, namespace: &str) -> Option<u32> {
        let quota = self
            .list(QUOTAS)
            .find(|quota| quota.id.namespace == namespace)?;
        whole(&quota.tree["spec"]["hard"]["pods"])
    }

    pub fn create(
        &mut self,
        collection: &str,
        mut tree: Value,
        dry_run: bool,
    ) -> Result<Rc<Object>, Refusal> {
        let (serial, meta) = (self.version() + 1, &mut tree["metadata"]);
        if meta["name"].is_null() {
            meta["name"] = format!("{}{serial}", text(&meta["generateName"])).into();
        }
        let id = Id::new(collection, text(&meta["namespace"]), text(&meta["name"]));
        if collection == PODS
            && self
                .pod_quota(&id.namespace)
                .is_some_and(|hard| self.pods_in(&id.namespace) >= hard)
        {
            return Err((403, "exceeded quota"));
        }
        if self.objects.contains_key(&id) {
            return Err((409, "already exists"));
        }
        // Real UIDs are in no order, and the engine steps wrappers in theirs.
        meta["uid"] = format!("{:02x}-{serial}", serial * 167 % 256).into();
        (meta["generation"], meta["creationTimestamp"]) =
            (1.into(), json!(self.now.whole_seconds()));
        tree.as_object_mut().unwrap().remove("status");
        if collection == PODS {
            tree["status"] = json!({"phase": "Pending"});
            inject(&id.namespace, &mut tree);
        }
        Ok(if dry_run {
            Rc::new(Object::new(id, tree, 0))
        } else {
            self.commit(&id, tree, false)
        })
    }

    /// What changes nothing makes no new version.
    pub fn replace(&mut self, old: &Rc<Object>, mut tree: Value) -> Rc<Object> {
        if tree == old.tree {
            return old.clone();
        }
        let meta = &tree["metadata"];
        if old.is_deleting
            && meta["deletionGracePeriodSeconds"] == 0
            && list(&meta["finalizers"]).is_empty()
        {
            self.commit(&old.id, old.tree.clone(), true);
            return Rc::new(Object::new(old.id.clone(), tree, old.version));
        }
        if tree["spec"] != old.tree["spec"] {
            tree["metadata"]["generation"] = (meta["generation"].as_i64().unwrap() + 1).into();
        }
        self.commit(&old.id, tree, false)
    }

    pub fn edit(&mut self, id: &Id, edit: impl FnOnce(&mut Value)) {
        if let Some(old) = self.get(id).cloned() {
            let mut tree = old.tree.clone();
            edit(&mut tree);
            self.replace(&old, tree);
        }
    }

    /// Only a pod that is live and on a node has a grace period. A later deletion can only shorten it.
    pub fn delete(&mut self, id: &Id, grace: Option<i64>) -> Result<Rc<Object>, Refusal> {
        let old = self.get(id).cloned().ok_or(NOT_FOUND)?;
        let (meta, is_graceful) = (&old.tree["metadata"], old.is_live && !old.node.is_empty());
        let own_grace = old.tree["spec"]["terminationGracePeriodSeconds"]
            .as_i64()
            .unwrap_or(GRACE_SECONDS);
        let now = self.now.whole_seconds();
        let (grace, end) = match meta["deletionGracePeriodSeconds"].as_i64() {
            Some(earlier) => {
                let Some(grace) = grace.filter(|grace| *grace < earlier) else {
                    return Ok(old);
                };
                // A shorter grace period counts from the first request, but ends no earlier than now.
                let end = time(&meta["deletionTimestamp"])
                    .unwrap()
                    .before(Span::seconds(earlier - grace));
                if end < self.now {
                    (grace.min(1), now)
                } else {
                    (grace, end)
                }
            }
            None => {
                let grace = if is_graceful {
                    grace.unwrap_or(own_grace)
                } else {
                    0
                };
                (grace, now + Span::seconds(grace))
            }
        };
        let (mut tree, stays) = (
            old.tree.clone(),
            grace > 0 || !list(&meta["finalizers"]).is_empty(),
        );
        if stays || id.collection == PODS {
            tree["metadata"]["deletionTimestamp"] = json!(end);
            tree["metadata"]["deletionGracePeriodSeconds"] = grace.into();
        }
        Ok(self.commit(id, tree, !stays))
    }
}
