//! The cluster's objects, sorted by the wrapper that they belong to. That wrapper need not exist.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use muster_workload::item::Group;
use muster_workload::resources::ContainerDefaults;
use muster_workload::view::{Key, LimitRange, Membership, Namespace, Object, Pod, PriorityClass, RuntimeClass, Uid};
use smol_str::SmolStr;

#[derive(Debug, Default)]
struct Family {
    /// The wrapper's name, as labels have it.
    name: SmolStr,
    objects: BTreeMap<Uid, Arc<Object>>,
    pods: BTreeMap<Uid, Arc<Pod>>,
}

#[derive(Debug, Default)]
pub struct Index {
    pub namespaces: BTreeMap<SmolStr, Namespace>,
    pub limit_ranges: BTreeMap<(SmolStr, SmolStr), LimitRange>,
    pub priority_classes: BTreeMap<SmolStr, PriorityClass>,
    pub runtime_classes: BTreeMap<SmolStr, RuntimeClass>,
    pub flavors: crate::backend::Flavors,
    /// The task groups that have selectors, of attempts that are under way.
    pub selectors: BTreeMap<Key, Vec<Group>>,
    /// Each by its own namespace and UID.
    pods: BTreeMap<Key, Arc<Pod>>,
    loose: BTreeMap<Key, Arc<Pod>>,
    families: HashMap<Key, Family>,
    homes: HashMap<Uid, Key>,
    /// Families, and waiting wrappers, by namespace and name.
    namesakes: BTreeSet<(SmolStr, SmolStr, Uid)>,
    pub successors: BTreeMap<(SmolStr, SmolStr), BTreeSet<Key>>,
}

/// The entries of one namespace.
pub fn within<'a, T>(map: &'a BTreeMap<Key, T>, namespace: &'a SmolStr) -> impl Iterator<Item = (&'a Key, &'a T)> {
    map.range(Key { namespace: namespace.clone(), uid: Uid::default() }..)
        .take_while(move |(key, _)| key.namespace == *namespace)
}

fn family_key(namespace: &SmolStr, member: &Membership) -> Key {
    Key { namespace: namespace.clone(), uid: member.wrapper.clone() }
}

impl Index {
    fn family(&mut self, key: &Key, member: &Membership) -> &mut Family {
        self.families.entry(key.clone()).or_insert_with(|| {
            self.namesakes.insert((key.namespace.clone(), member.wrapper_name.clone(), key.uid.clone()));
            Family { name: member.wrapper_name.clone(), ..Family::default() }
        })
    }

    /// Returns the wrappers that this concerns: its own, and those that wait for its name.
    fn shrink(&mut self, key: Key, remove: impl FnOnce(&mut Family)) -> Vec<Key> {
        let Some(family) = self.families.get_mut(&key) else { return Vec::new() };
        remove(family);
        let place = (key.namespace.clone(), family.name.clone());
        if family.objects.is_empty() && family.pods.is_empty() {
            self.families.remove(&key);
            self.namesakes.remove(&(place.0.clone(), place.1.clone(), key.uid.clone()));
        }
        self.successors.remove(&place).into_iter().flatten().chain([key]).collect()
    }

    /// The wrappers, existing or not, that have objects or pods.
    pub fn families(&self) -> impl Iterator<Item = &Key> {
        self.families.keys()
    }

    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.pods.get(key)
    }

    /// Each of these four returns the wrappers that the change concerns.
    pub fn put_pod(&mut self, pod: Arc<Pod>) -> Vec<Key> {
        let own = Key { namespace: pod.namespace().clone(), uid: pod.uid.clone() };
        let mut concerned = self.remove_pod(&own);
        if let Some(member) = &pod.member {
            let key = family_key(&own.namespace, member);
            self.family(&key, member).pods.insert(pod.uid.clone(), pod.clone());
            concerned.push(key);
        } else {
            concerned.extend(self.selecting(&pod));
            self.loose.insert(own.clone(), pod.clone());
        }
        self.pods.insert(own, pod);
        concerned
    }

    pub fn remove_pod(&mut self, own: &Key) -> Vec<Key> {
        let Some(pod) = self.pods.remove(own) else { return Vec::new() };
        self.loose.remove(own);
        match &pod.member {
            Some(member) => {
                self.shrink(family_key(&own.namespace, member), |family| drop(family.pods.remove(&own.uid)))
            }
            None => self.selecting(&pod).collect(),
        }
    }

    /// Keeps an object only if a wrapper made it, or it still has Muster's finalizer.
    pub fn put_object(&mut self, object: Arc<Object>) -> Vec<Key> {
        let mut concerned = self.remove_object(&object.uid);
        if let Some(member) =
            object.member.as_ref().filter(|_| object.as_item().is_some() || object.finalizer.is_some())
        {
            let key = family_key(&object.namespace, member);
            self.family(&key, member).objects.insert(object.uid.clone(), object.clone());
            self.homes.insert(object.uid.clone(), key.clone());
            concerned.push(key);
        }
        concerned
    }

    pub fn remove_object(&mut self, uid: &Uid) -> Vec<Key> {
        let Some(key) = self.homes.remove(uid) else { return Vec::new() };
        self.shrink(key, |family| drop(family.objects.remove(uid)))
    }

    fn selecting<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Key> {
        within(&self.selectors, pod.namespace())
            .filter(move |(_, groups)| groups.iter().any(|group| group.takes(pod)))
            .map(|(key, _)| key.clone())
    }

    pub fn object(&self, uid: &Uid) -> Option<&Arc<Object>> {
        self.families.get(self.homes.get(uid)?)?.objects.get(uid)
    }

    pub fn objects_of(&self, key: &Key) -> impl Iterator<Item = &Arc<Object>> {
        self.families.get(key).into_iter().flat_map(|family| family.objects.values())
    }

    /// Without those that are abandoned, for which nothing is charged and nothing waits.
    pub fn pods_of(&self, key: &Key) -> impl Iterator<Item = &Arc<Pod>> {
        self.families.get(key).into_iter().flat_map(|family| family.pods.values()).filter(|pod| !pod.abandoned)
    }

    /// Oldest first. Within a second, numbered pods are in the order of their numbers.
    pub fn sorted_pods_of(&self, key: &Key) -> Vec<Arc<Pod>> {
        let mut pods: Vec<_> = self.pods_of(key).cloned().collect();
        pods.sort_by(|a, b| (a.created, a.name.len(), &a.name).cmp(&(b.created, b.name.len(), &b.name)));
        pods
    }

    pub fn pods_in<'a>(&'a self, namespace: &'a SmolStr) -> impl Iterator<Item = &'a Arc<Pod>> {
        within(&self.pods, namespace).map(|(_, pod)| pod)
    }

    /// Pods of a namespace that belong to no wrapper.
    pub fn loose_in<'a>(&'a self, namespace: &'a SmolStr) -> impl Iterator<Item = &'a Arc<Pod>> {
        within(&self.loose, namespace).map(|(_, pod)| pod)
    }

    /// The families whose wrapper has, or had, this name.
    pub fn namesakes<'a>(&'a self, namespace: &'a SmolStr, name: &'a SmolStr) -> impl Iterator<Item = Key> {
        let from = self.namesakes.range((namespace.clone(), name.clone(), Uid::default())..);
        let same = from.take_while(move |known| (&known.0, &known.1) == (namespace, name));
        same.map(|(namespace, _, uid)| Key { namespace: namespace.clone(), uid: uid.clone() })
    }

    /// With several LimitRanges, which one applies is not defined, so the largest amount is assumed.
    pub fn container_defaults(&self, namespace: &SmolStr) -> ContainerDefaults {
        let mut defaults = ContainerDefaults::default();
        let from = self.limit_ranges.range((namespace.clone(), SmolStr::default())..);
        for (_, range) in from.take_while(|((known, _), _)| known == namespace) {
            for (all, one) in
                [(&mut defaults.requests, &range.defaults.requests), (&mut defaults.limits, &range.defaults.limits)]
            {
                for (name, amount) in one {
                    all.entry(name.clone()).and_modify(|known| *known = *amount.max(known)).or_insert(*amount);
                }
            }
        }
        defaults
    }
}
