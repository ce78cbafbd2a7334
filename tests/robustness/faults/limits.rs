//! The checks that an admission had room, and that no pod starts beyond a `max`.

use super::fit::Gang;
use super::object::{Object, QUOTAS, whole};
use super::promises::Known;
use super::room::{is_open, is_placed, max, max_running, members};
use super::size::Size;
use super::world::World;

impl World {
    pub fn check_admission(&mut self, old: &Known, new: &Known, replica: usize) {
        let (id, record) = (&new.object.id, &new.record);
        let Some(work) = self.audit.works.get(&new.object.uid).cloned() else {
            return;
        };
        let shown = self.replicas.pods_shown[replica]
            .iter()
            .rfind(|(at, _)| Some(*at) < record.admitted_at)
            .map(|(_, version)| *version);
        let gang = match work.traits.plain {
            Some(_) => self.check_plain_gang(new, shown.unwrap_or_default()),
            None => work.gang(),
        };
        let (booked, asked) = (
            Size::of(&serde_json::json!(record.request)),
            work.size() * gang,
        );
        if !asked.fits_in(booked) || !booked.fits_in(work.real_size() * gang) {
            self.fail(
                "whole gang",
                format!("{id} booked {booked} for {gang} × {}", work.size()),
            );
        }
        if old.object.is_suspended() {
            self.fail(
                "within limits",
                format!("{id} was admitted while it was suspended"),
            );
        }
        // An adoption starts nothing, and only charges what runs already.
        if new.is_adopting() {
            return;
        }
        let flavor = record.flavor.as_deref();
        let asked = asked.in_flavor(flavor);
        self.check_choice_of_flavor(new);
        self.check_lending(new, asked);
        for queue in self.queues_above(&record.queue) {
            let name = &queue.id.name;
            let (usage, running) = (self.usage(name), self.running(name).count());
            let has_room = |it: &Object| {
                is_open(it) && usage.allows(asked, max(it)) && running <= max_running(it)
            };
            if !self.recent(&queue.id).any(|queue| has_room(queue)) {
                let spec = &queue.tree["spec"];
                self.fail(
                    "within limits",
                    format!("with {id}, {name} has {running} wrappers and {usage}: {spec}"),
                );
            }
        }
        let neighbours = self
            .payers()
            .filter(|known| known.object.id.namespace == id.namespace);
        let pods: u32 = neighbours.map(|known| self.owed(known)).sum();
        let quotas = self
            .store
            .list(QUOTAS)
            .filter(|quota| quota.id.namespace == id.namespace);
        let versions = quotas.flat_map(|quota| self.recent(&quota.id));
        let hard = versions
            .filter_map(|quota| whole(&quota.tree["status"]["hard"]["pods"]))
            .max();
        // The quota has let through the pods that wait at the gate, so a gang of them asks nothing more of it.
        let is_counted = work.traits.plain.is_some() && gang <= self.waiting_count(new);
        if let Some(hard) = hard.filter(|hard| pods > *hard && !is_counted) {
            self.fail(
                "within limits",
                format!("with {id}, {pods} pods are booked under a quota of {hard}"),
            );
        }
        // Where the scheduler has put a pod, Muster can know only from its watch.
        let is_known =
            |pod: &Object| shown.is_none_or(|version| self.audit.bound[&pod.uid] <= version);
        let first = record.items.iter().filter(|item| is_placed(record, item));
        let first = Gang {
            work: &work,
            size: work.size(),
            count: first.map(members).sum(),
            flavor,
        };
        if record.backend.is_some() || self.fits_on(self.recent_nodes(), &first, is_known) {
            return;
        }
        let grown = [
            self.recent_nodes(),
            self.pool_nodes(&record.queue, first.count),
        ]
        .concat();
        if self.fits_on(grown, &first, is_known) {
            self.note_need_of_pool(new);
        } else {
            self.fail(
                "whole gang",
                format!(
                    "{id} was admitted without nodes for its first {} pods",
                    first.count
                ),
            );
        }
    }

    /// Every pod that has not ended counts at its real size, also one that is stopping beside its replacement.
    pub fn check_seating(&mut self, pod: &Object) {
        let payer = self.audit.wrappers[self.payer(&pod.wrapper)].clone();
        let (stopping, staying): (Vec<_>, Vec<_>) = self
            .pods_of(&payer)
            .filter(|pod| pod.is_charged())
            .cloned()
            .partition(|pod| pod.is_deleting);
        let gang = match self.plain_key(pod) {
            Some(_) => payer.record.items.iter().map(members).sum(),
            None => self.work(&payer).gang(),
        };
        let is_extra = staying.len() as u32 > gang;
        if is_extra {
            self.count("extra pod");
        }
        if !stopping.is_empty() {
            self.count("a pod starts beside one that is stopping");
        }
        for queue in self.queues_above(self.queue_of(pod).unwrap()) {
            let name = &queue.id.name;
            // A pod beyond its gang may not take what is booked for others either.
            let usage = if is_extra {
                self.usage(name)
            } else {
                self.pod_usage(name)
            };
            if pod.is_charged()
                && !self
                    .recent(&queue.id)
                    .any(|queue| usage.allows(self.charge(pod), max(queue)))
            {
                let spec = &queue.tree["spec"];
                self.fail(
                    "max is a limit",
                    format!("with {}, {name} has {usage}: {spec}", pod.id),
                );
            }
        }
    }
}
