//! The cluster's pods and item objects, indexed by the wrapper that their labels name. That wrapper need not exist.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use muster_workload::view::{Key, Membership, Object, Pod, Uid};
use smol_str::SmolStr;

/// Whom a change of the index concerns.
pub enum Affected {
    Wrapper(Key),
    /// Whoever waits for the objects of a wrapper with this namespace and name to go.
    Name((SmolStr, SmolStr)),
    /// Whoever selects this pod, which has no wrapper's labels.
    UnownedPod(Arc<Pod>),
}

/// The objects and pods of one wrapper.
#[derive(Debug, Default)]
struct Members {
    /// The wrapper's name, as labels have it.
    name: SmolStr,
    objects: BTreeMap<Uid, Arc<Object>>,
    pods: BTreeMap<Uid, Arc<Pod>>,
}

#[derive(Debug, Default)]
pub struct Index {
    /// All pods, and those that belong to no wrapper, by their own namespace and UID.
    pods: BTreeMap<Key, Arc<Pod>>,
    unowned_pods: BTreeMap<Key, Arc<Pod>>,
    by_wrapper: HashMap<Key, Members>,
    wrapper_of_object: HashMap<Uid, Key>,
    /// The keys of `by_wrapper`, by namespace and wrapper name.
    by_name: BTreeSet<(SmolStr, SmolStr, Uid)>,
}

/// The entries of one namespace.
pub fn in_namespace<'a, T>(
    map: &'a BTreeMap<Key, T>,
    namespace: &'a SmolStr,
) -> impl Iterator<Item = (&'a Key, &'a T)> {
    map.range(
        Key {
            namespace: namespace.clone(),
            uid: Uid::default(),
        }..,
    )
    .take_while(move |(key, _)| key.namespace == *namespace)
}

/// The wrapper that a pod's or an object's labels name.
pub fn wrapper_key(namespace: &SmolStr, member: &Membership) -> Key {
    Key {
        namespace: namespace.clone(),
        uid: member.wrapper.clone(),
    }
}

impl Index {
    fn members_mut(&mut self, key: &Key, member: &Membership) -> &mut Members {
        self.by_wrapper.entry(key.clone()).or_insert_with(|| {
            self.by_name.insert((
                key.namespace.clone(),
                member.wrapper_name.clone(),
                key.uid.clone(),
            ));
            Members {
                name: member.wrapper_name.clone(),
                ..Members::default()
            }
        })
    }

    fn remove_member(&mut self, key: Key, remove: impl FnOnce(&mut Members)) -> Vec<Affected> {
        let Some(members) = self.by_wrapper.get_mut(&key) else {
            return Vec::new();
        };
        remove(members);
        let name = members.name.clone();
        if members.objects.is_empty() && members.pods.is_empty() {
            self.by_wrapper.remove(&key);
            self.by_name
                .remove(&(key.namespace.clone(), name.clone(), key.uid.clone()));
        }
        vec![
            Affected::Name((key.namespace.clone(), name)),
            Affected::Wrapper(key),
        ]
    }

    pub fn put_pod(&mut self, pod: Arc<Pod>) -> Vec<Affected> {
        let own = Key {
            namespace: pod.namespace().clone(),
            uid: pod.uid.clone(),
        };
        let mut affected = self.remove_pod(&own);
        if let Some(member) = &pod.member {
            let key = wrapper_key(&own.namespace, member);
            self.members_mut(&key, member)
                .pods
                .insert(pod.uid.clone(), pod.clone());
            affected.push(Affected::Wrapper(key));
        } else {
            self.unowned_pods.insert(own.clone(), pod.clone());
            affected.push(Affected::UnownedPod(pod.clone()));
        }
        self.pods.insert(own, pod);
        affected
    }

    pub fn remove_pod(&mut self, own: &Key) -> Vec<Affected> {
        let Some(pod) = self.pods.remove(own) else {
            return Vec::new();
        };
        self.unowned_pods.remove(own);
        match &pod.member {
            Some(member) => self.remove_member(wrapper_key(&own.namespace, member), |members| {
                drop(members.pods.remove(&own.uid))
            }),
            None => vec![Affected::UnownedPod(pod)],
        }
    }

    /// Keeps an object only if a wrapper created it, or it still has Muster's finalizer.
    pub fn put_object(&mut self, object: Arc<Object>) -> Vec<Affected> {
        let mut affected = self.remove_object(&object.uid);
        let is_kept = object.as_item().is_some() || object.finalizer.is_some();
        if let Some(member) = object.member.as_ref().filter(|_| is_kept) {
            let key = wrapper_key(&object.namespace, member);
            self.members_mut(&key, member)
                .objects
                .insert(object.uid.clone(), object.clone());
            self.wrapper_of_object
                .insert(object.uid.clone(), key.clone());
            affected.push(Affected::Wrapper(key));
        }
        affected
    }

    pub fn remove_object(&mut self, uid: &Uid) -> Vec<Affected> {
        let Some(key) = self.wrapper_of_object.remove(uid) else {
            return Vec::new();
        };
        self.remove_member(key, |members| drop(members.objects.remove(uid)))
    }

    /// The wrappers, existing or not, that have objects or pods.
    pub fn wrappers(&self) -> impl Iterator<Item = &Key> {
        self.by_wrapper.keys()
    }

    /// Those of `wrappers` that have, or had, this name.
    pub fn wrappers_named<'a>(
        &'a self,
        namespace: &'a SmolStr,
        name: &'a SmolStr,
    ) -> impl Iterator<Item = Key> {
        let from = self
            .by_name
            .range((namespace.clone(), name.clone(), Uid::default())..);
        let same = from.take_while(move |known| (&known.0, &known.1) == (namespace, name));
        same.map(|(namespace, _, uid)| Key {
            namespace: namespace.clone(),
            uid: uid.clone(),
        })
    }

    pub fn pod(&self, namespace: &SmolStr, uid: &Uid) -> Option<&Arc<Pod>> {
        self.pods.get(&Key {
            namespace: namespace.clone(),
            uid: uid.clone(),
        })
    }

    pub fn object(&self, uid: &Uid) -> Option<&Arc<Object>> {
        self.by_wrapper
            .get(self.wrapper_of_object.get(uid)?)?
            .objects
            .get(uid)
    }

    pub fn objects_of(&self, key: &Key) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.by_wrapper
            .get(key)
            .into_iter()
            .flat_map(|members| members.objects.values())
    }

    /// A wrapper's pods, without the abandoned ones, for which nothing is charged and nothing waits.
    pub fn pods_of(&self, key: &Key) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.by_wrapper
            .get(key)
            .into_iter()
            .flat_map(|members| members.pods.values())
            .filter(|pod| !pod.abandoned)
    }

    /// Oldest first. Within a second, numbered pods are in the order of their numbers.
    pub fn sorted_pods_of(&self, key: &Key) -> Vec<Arc<Pod>> {
        let mut pods: Vec<_> = self.pods_of(key).cloned().collect();
        pods.sort_by(|a, b| {
            (a.created, a.name.len(), &a.name).cmp(&(b.created, b.name.len(), &b.name))
        });
        pods
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn pods_in<'a>(&'a self, namespace: &'a SmolStr) -> impl Iterator<Item = &'a Arc<Pod>> {
        in_namespace(&self.pods, namespace).map(|(_, pod)| pod)
    }

    pub fn unowned_pods_in<'a>(
        &'a self,
        namespace: &'a SmolStr,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        in_namespace(&self.unowned_pods, namespace).map(|(_, pod)| pod)
    }
}
