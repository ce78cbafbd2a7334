//! The cluster that a seed starts with, and the work that is planned for it.

use std::collections::BTreeSet;

use muster_api::WrapperSpec;
use serde_json::{Value, json};
use strum::VariantArray;

use super::manifests::{Form, POLITE, Traits, Work, is_server};
use super::object::{Id, NODES, QUEUES, QUOTAS};
use super::size::{GPU, Size};
use super::webhooks::{MESHED, Veto};
use super::world::{Fault, STORM, Step, World};

pub const PARENT: &str = "root.team";
pub const LEAVES: [&str; 3] = ["root.team.a", "root.team.b", "root.other"];
/// It has a ResourceQuota in some seeds.
const LIMITED: &str = "limited";
/// The values of the node label `model`. Only the second kind has GPUs.
const MODELS: [&str; 2] = ["plain", "fast"];

/// The faults that need no request or event to strike at, and how often each does at most.
const PLANNED: [(Fault, u32); 17] = [
    (Fault::Crash, 1),
    (Fault::Handover, 5),
    (Fault::Absence, 1),
    (Fault::LostNode, 1),
    (Fault::Drain, 2),
    (Fault::Eviction, 4),
    (Fault::Edit, 3),
    (Fault::Scaling, 4),
    (Fault::Suspension, 4),
    (Fault::Deletion, 4),
    (Fault::Stranger, 4),
    (Fault::QueueChange, 2),
    (Fault::QuotaChange, 2),
    (Fault::WrapperDeletion, 3),
    (Fault::WaitingPodDeletion, 4),
    (Fault::LabelRemoval, 2),
    (Fault::ResumeByHand, 3),
];

impl World {
    pub fn add(&mut self, collection: &str, name: &str, mut tree: Value) {
        tree["metadata"]["name"] = name.into();
        let status = tree["status"].take();
        let id = self
            .store
            .create(collection, tree, false)
            .unwrap()
            .id
            .clone();
        if !status.is_null() {
            self.store.edit(&id, |tree| tree["status"] = status);
        }
    }

    /// Only as much of each CRD as the engine reads.
    fn define_dialects(&mut self) {
        self.audit
            .dialects
            .retain(|dialect| self.has_servers || !is_server(dialect.names()));
        // Of two dialects that are versions of one CRD, a cluster has one.
        let mut defined = BTreeSet::new();
        self.rng.shuffle(&mut self.audit.dialects);
        self.audit
            .dialects
            .retain(|dialect| defined.insert(dialect.names().definition_name()));
        for dialect in self.audit.dialects.clone() {
            let steps = dialect
                .record_schema()
                .rsplit('/')
                .filter(|step| !step.is_empty());
            let schema = steps.fold(json!({}), |inner, step| json!({step: inner}));
            let version = json!({"name": dialect.names().version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
            let status = json!({"conditions": [{"type": "Established", "status": "True"}]});
            let definition = json!({"spec": {"versions": [version]}, "status": status});
            self.add(
                "apiextensions.k8s.io/v1/customresourcedefinitions",
                &dialect.names().definition_name(),
                definition,
            );
        }
    }

    pub fn queue_spec(&mut self, name: &str) -> Value {
        let mut spec = json!({});
        if !self.one_in(4) {
            spec["max"] = json!({"cpu": (self.rng.u32(3..=8) + if self.hardware.is_some() { 3 } else { 0 }).to_string()});
            if self.one_in(3) {
                spec["max"][GPU] = self.rng.u32(1..=2).to_string().into();
            }
        }
        if name != PARENT || self.one_in(4) {
            spec["guaranteed"] = Size::new(self.rng.u32(0..=4), self.rng.u32(0..=4) / 2).list();
        }
        if name != PARENT {
            spec["preemption"] = json!({"lowerPriority": self.rng.bool(), "maxWait": "10m"});
            spec["policy"] = json!({"name": self.rng.choice(["Backfill", "BestEffort", "Strict"])});
            if self.has_users {
                spec["preemption"]["notice"] = json!(self.rng.choice(["3s", "20s"]));
                spec["preemption"]["minRunTime"] = json!(self.rng.choice(["0s", "10s"]));
            }
        }
        if self.one_in(6) {
            spec["maxRunning"] = self.rng.u32(1..=2).into();
        }
        let is_top = name.matches('.').count() == 1;
        self.equip_queue(name, (is_top, name != PARENT), &mut spec);
        spec
    }

    fn invent_traits(&mut self, work: &Work) -> Traits {
        let is_simple = !work.is_spark() && !work.is_room();
        let vetoes = [Veto::Status, Veto::Ungate, Veto::Deletion];
        Traits {
            gpu: (is_simple && self.one_in(4)).into(),
            model: self
                .rng
                .choice(MODELS)
                .filter(|_| is_simple && self.one_in(6)),
            never_preempts: is_simple && work.form.is_some() && self.one_in(6),
            has_long_grace: work.is_endless() && self.strikes(Fault::LongGrace, 2),
            veto: self
                .rng
                .choice(vetoes)
                .filter(|_| self.strikes(Fault::Veto, 6)),
            ..work.traits.clone()
        }
    }

    fn invent_work(&mut self, index: usize) -> Work {
        let serves = self.has_servers && (index == 0 || self.one_in(4));
        let dialects = self.audit.dialects.iter().map(|dialect| dialect.names());
        let of_any = self
            .rng
            .choice(Vec::from_iter(
                dialects.filter(|names| !serves || is_server(names)),
            ))
            .unwrap();
        let is_plain = self.has_plain_work && !serves && !self.one_in(4);
        let names = if is_plain || (!serves && self.one_in(2)) {
            &WrapperSpec::NAMES
        } else {
            of_any
        };
        // Only work that does not end can keep another from its room for good.
        let forms: &[_] = if self.one_in(3) {
            &[Form::Endless, Form::Replicas]
        } else {
            Form::VARIANTS
        };
        let mut work = Work {
            names,
            id: Id::new(
                &format!("{}/{}", names.api_version(), names.plural),
                "open",
                &format!("w{index}"),
            ),
            form: self
                .rng
                .choice(forms)
                .copied()
                .filter(|_| *names == WrapperSpec::NAMES),
            queue: self.rng.choice(LEAVES).unwrap(),
            priority: self.rng.u32(0..3),
            suspend: false,
            pods: self.rng.u32(1..=2),
            cpu: self.rng.u32(1..=2),
            retries: !self.one_in(3),
            is_fleeting: self.one_in(5),
            is_greedy: self.one_in(3),
            revision: 0,
            traits: Traits::default(),
        };
        if is_plain {
            self.make_plain(&mut work);
        }
        work.traits = self.invent_traits(&work);
        self.equip_work(&mut work);
        // The gated pods of one that waits would use up the quota, which nothing but their owner can mend.
        if !work.is_room() && self.one_in(4) {
            work.id.namespace = LIMITED.into();
        } else if self.strikes(Fault::Sidecar, 3) {
            work.id.namespace = MESHED.into();
        }
        work
    }

    fn add_node(&mut self, index: u32) {
        let has_gpus = index == 0 || (index > 1 && self.one_in(2));
        let gpu = if has_gpus { self.rng.u32(1..=3) } else { 0 };
        let size = Size::new(self.rng.u32(2..=5), gpu);
        let mut allocatable = size.list();
        (allocatable["memory"], allocatable["pods"]) = ("1Ti".into(), "110".into());
        let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
        let labels = json!({"model": MODELS[usize::from(has_gpus)]});
        let (name, mut node) = (
            format!("n{index}"),
            json!({"metadata": {"labels": labels}, "status": status}),
        );
        self.equip_node(&name, &mut node);
        self.note(|| format!("node {name}: {size}, {}", node["metadata"]["labels"]));
        self.add(NODES, &name, node);
    }

    pub fn found(&mut self) {
        self.define_dialects();
        for name in ["open", LIMITED, MESHED] {
            self.add("v1/namespaces", name, json!({}));
            self.equip_namespace(name);
        }
        self.add_device_class();
        self.add(
            "scheduling.k8s.io/v1/priorityclasses",
            POLITE,
            json!({"value": 2, "preemptionPolicy": "Never"}),
        );
        if self.one_in(3) {
            let hard = json!({"pods": self.rng.u32(2..=4).to_string()});
            self.note(|| format!("the quota of {LIMITED}: {hard}"));
            let status = json!({"hard": hard, "used": {"pods": 0}});
            self.add(
                QUOTAS,
                "pods",
                json!({"metadata": {"namespace": LIMITED}, "spec": {"hard": hard}, "status": status}),
            );
        }
        let nodes = match &self.hardware {
            None => 2..=3,
            // Otherwise little work would need the pool.
            Some(hardware) if hardware.has_pool => 1..=3,
            Some(_) => 3..=6,
        };
        (0..self.rng.u32(nodes)).for_each(|index| self.add_node(index));
        for name in [PARENT].into_iter().chain(LEAVES) {
            let mut spec = self.queue_spec(name);
            if name == LEAVES[1] && self.hardware.is_none() && self.one_in(5) {
                spec["backend"] = json!({"name": "Kueue"});
            }
            self.note(|| format!("queue {name}: {spec}"));
            self.add(QUEUES, name, json!({"spec": spec}));
        }
        for index in 0..self.rng.usize(3..=5) {
            let work = self.invent_work(index);
            self.works.push(work);
            // Work that comes after the faults meets what they have left behind.
            let when = if index == 2 && self.one_in(2) {
                150_000..=900_000
            } else {
                0..=15_000
            };
            self.plan(when, Step::Submit(index));
        }
        for (fault, most) in PLANNED {
            if fault.needs_plain_work() && !self.has_plain_work {
                continue;
            }
            for _ in 0..self.rng.u32(1..=most) {
                self.plan(0..=STORM.as_millis() * 2 / 3, Step::Strike(fault));
            }
        }
        self.replicas.has_standby = !self.one_in(3)
            && self
                .faults
                .iter()
                .any(|fault| matches!(fault, Fault::Crash | Fault::Handover | Fault::LostUngate));
        self.plan(0..=3000, Step::Elect);
    }
}
