//! What happens to a pod: the scheduler, the kubelet, and a Spark driver that makes executors.

use muster_api::{Span, Time};
use serde_json::{Value, json};

use super::controllers::{owned_by, set_condition};
use super::manifests::{ENDLESS, LONG_GRACE_SECONDS};
use super::object::{CONFIG_MAPS, FOREIGN_FINALIZER, Id, NODES, Object, PODS, list, text, time};
use super::rules::Layout;
use super::world::{Fault, Step, World};

/// How many lost executors a driver replaces.
const SPARE_EXECUTORS: usize = 3;
/// The role of a driver that has no end.
const SERVER: &str = "connect-server";
/// Longer than any run.
const FOR_EVER: Span = Span::seconds(30 * 24 * 3600);

#[derive(Default)]
pub struct Fate {
    /// When its program ends, and with which code.
    end: Option<(Time, i32)>,
    /// When it has stopped, once it is told to.
    stops: Option<Time>,
    executors_made: usize,
}

fn container_status(pod: &Object, state: Value) -> Value {
    json!([{"name": pod.tree["spec"]["containers"][0]["name"], "state": state}])
}

impl World {
    pub fn is_ready(&self, node: &str) -> bool {
        self.store
            .get(&Id::new(NODES, "", node))
            .is_some_and(|node| node.holds("Ready"))
    }

    pub fn tend_pod(&mut self, pod: &Object) {
        if pod.node.is_empty() {
            if !self.make_claim(pod) {
                self.schedule(pod);
            }
        } else if self.is_ready(&pod.node) || !pod.is_live {
            self.run_pod(pod);
        }
    }

    /// A nominated or preferred node if it has room, and else the emptiest.
    fn schedule(&mut self, pod: &Object) {
        if !pod.is_ungated() || pod.is_deleting {
            return;
        }
        let preferred = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/preference/matchFields/0/values/0";
        let wish = pod
            .tree
            .pointer(preferred)
            .or(pod.tree.pointer("/status/nominatedNodeName"))
            .map(text);
        let layout = Layout::new(&self.store, self.nodes(), self.store.list(PODS));
        let fits =
            |at: &usize| self.store.suits(pod, &layout.nodes[*at]) && layout.has_room(pod, *at);
        let rooms = (0..layout.nodes.len()).filter(fits);
        let rooms =
            Vec::from_iter(rooms.map(|at| (layout.free(at), layout.nodes[at].id.name.clone())));
        let is_marked = list(&pod.tree["status"]["conditions"])
            .iter()
            .any(|it| it["type"] == "PodScheduled");
        if !is_marked {
            self.check_plan(pod, wish);
        }
        let rooms = rooms
            .into_iter()
            .filter(|(_, node)| self.devices_for(pod, node).is_some());
        let (best, now) = (
            rooms.max_by_key(|(free, node)| (wish == Some(node), free.cpu)),
            self.now(),
        );
        match &best {
            Some((_, node)) => self.allocate(pod, node),
            None if !is_marked && self.may_grow_for(pod) => {
                self.plan(10_000..=90_000, Step::GrowFor(pod.id.clone()))
            }
            None => {}
        }
        self.store.edit(&pod.id, |tree| match best {
            Some((_, node)) => {
                tree["spec"]["nodeName"] = json!(node);
                set_condition(tree, "PodScheduled", true, "", now);
            }
            None if is_marked => {}
            None => set_condition(tree, "PodScheduled", false, "Unschedulable", now),
        });
    }

    fn plan_stop(&mut self, pod: &Object, fate: &mut Fate) {
        let stops = match fate.stops {
            // A later deletion can shorten the grace period that it is using up.
            _ if pod.tree["spec"]["terminationGracePeriodSeconds"] == LONG_GRACE_SECONDS => {
                time(&pod.tree["metadata"]["deletionTimestamp"])
                    .unwrap()
                    .max(self.now())
            }
            Some(_) => return,
            None if !self.strikes(Fault::StuckPod, 3) => self.within(10..=4000),
            None if self.one_in(2) => self.within(30_000..=600_000),
            None => {
                self.count("a pod never stops");
                self.now() + FOR_EVER
            }
        };
        if stops > self.now() + Span::seconds(30) {
            self.audit.last_upset = Some(self.now())
                .filter(|_| self.now() < self.calm_from)
                .max(self.audit.last_upset);
        }
        if fate.stops.replace(stops) != Some(stops) {
            self.plan_at(stops, Step::Tend(pod.id.clone()));
        }
    }

    fn run_pod(&mut self, pod: &Object) {
        let (now, mut fate) = (self.now(), self.fates.remove(&pod.uid).unwrap_or_default());
        if pod.is_live && pod.is_deleting {
            self.plan_stop(pod, &mut fate);
        }
        let has_lost_driver = self
            .store
            .find(&pod.owner)
            .is_some_and(|owner| owner.phase() == "Failed");
        if pod.is_live && has_lost_driver && fate.end.is_none() {
            let at = self.within(1000..=120_000);
            fate.end = Some((at, 1));
            self.plan_at(at, Step::Tend(pod.id.clone()));
        }
        let end = fate
            .stops
            .map(|at| (at, 143))
            .or(fate.end)
            .filter(|(at, _)| *at <= now);
        match end {
            _ if !pod.is_live => drop(pod.is_deleting.then(|| self.store.delete(&pod.id, Some(0)))),
            Some((_, code)) => self.end_pod(pod, code),
            None if pod.is_deleting => {}
            None if pod.phase() == "Pending" => self.start_pod(pod, &mut fate),
            None if matches!(pod.label("spark-role"), "driver" | SERVER) => {
                self.make_executors(pod, &mut fate)
            }
            None => {}
        }
        self.fates.insert(pod.uid.clone(), fate);
    }

    fn start_pod(&mut self, pod: &Object, fate: &mut Fate) {
        if pod.tree["spec"]["containers"][0]["image"] != ENDLESS
            && !matches!(pod.label("spark-role"), "executor" | SERVER)
        {
            let longest = if self.one_in(4) { 300 } else { 15_000 };
            let at = self.within(10..=longest);
            fate.end = Some((at, self.strikes(Fault::FailedPod, 4).into()));
            self.plan_at(at, Step::Tend(pod.id.clone()));
        }
        let (now, is_kept) = (self.now(), self.strikes(Fault::ForeignFinalizer, 5));
        self.store.edit(&pod.id, |tree| {
            if is_kept {
                let others = list(&tree["metadata"]["finalizers"]).iter().cloned();
                tree["metadata"]["finalizers"] = others.chain([FOREIGN_FINALIZER.into()]).collect();
            }
            tree["status"]["phase"] = "Running".into();
            tree["status"]["containerStatuses"] = container_status(pod, json!({"running": {}}));
            set_condition(tree, "Ready", true, "", now);
        });
    }

    fn end_pod(&mut self, pod: &Object, code: i32) {
        let now = self.now();
        self.store.edit(&pod.id, |tree| {
            let end = json!({"terminated": {"exitCode": code, "finishedAt": now.whole_seconds()}});
            tree["status"]["phase"] = if code == 0 { "Succeeded" } else { "Failed" }.into();
            tree["status"]["containerStatuses"] = container_status(pod, end);
            set_condition(tree, "Ready", false, "", now);
        });
        // A driver that fails leaves its executors behind, until they find it gone.
        let executors = self.store.list(PODS).filter(|other| other.owner == pod.uid);
        for id in Vec::from_iter(executors.map(|executor| executor.id.clone())) {
            if code == 0 {
                _ = self.store.delete(&id, None);
            } else {
                self.plan(1..=40, Step::Tend(id));
            }
        }
    }

    /// The tag of the driver's image says how many it wants. They are as large as itself.
    fn make_executors(&mut self, driver: &Object, fate: &mut Fate) {
        let (spec, namespace) = (&driver.tree["spec"], &driver.id.namespace);
        let wanted: usize = text(&spec["containers"][0]["image"])
            .rsplit(':')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let living = self
            .store
            .list(PODS)
            .filter(|pod| pod.owner == driver.uid && pod.is_live && !pod.is_deleting)
            .count();
        let volume = list(&spec["volumes"])
            .iter()
            .find(|volume| volume["name"] == "pod-template-volume")
            .unwrap();
        let Some(map) = self
            .store
            .get(&Id::new(
                CONFIG_MAPS,
                namespace,
                text(&volume["configMap"]["name"]),
            ))
            .cloned()
        else {
            return;
        };
        // One at a time, as its own retries would.
        let file = map.tree["data"]["podspec-configmap-key"]
            .as_str()
            .filter(|_| map.attempt == driver.attempt);
        let goes_on =
            driver.label("spark-role") == SERVER || fate.executors_made < wanted + SPARE_EXECUTORS;
        let Some(file) = file.filter(|_| living < wanted && goes_on) else {
            return;
        };
        let mut pod: Value = serde_json::from_str(file).unwrap();
        let labels = json!({"spark-role": "executor", "spark-app-selector": driver.label("spark-app-selector")});
        let name = format!("{}-exec-", driver.id.name);
        let meta = json!({"generateName": name, "namespace": namespace, "labels": labels, "ownerReferences": owned_by(driver)});
        let containers =
            json!([{"name": "executor", "resources": spec["containers"][0]["resources"]}]);
        let spec = json!({"restartPolicy": "Never", "containers": containers});
        json_patch::merge(
            &mut pod,
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}),
        );
        if self.store.create(PODS, pod, false).is_ok() {
            fate.executors_made += 1;
            self.plan(1..=300, Step::Tend(driver.id.clone()));
        }
    }

    /// As the eviction API and the taint manager do.
    pub fn evict(&mut self, pod: &Id) {
        let now = self.now();
        self.store.edit(pod, |tree| {
            set_condition(tree, "DisruptionTarget", true, "EvictionByEvictionAPI", now)
        });
        _ = self.store.delete(pod, None);
    }
}
