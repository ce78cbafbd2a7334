//! One run: a cluster, its people and its controllers on a virtual clock. All that happens follows from the seed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::RangeInclusive;

use fastrand::Rng;
use muster_api::{Span, Time};
use muster_engine::{Input, WatchId};
use muster_workload::view::Uid;
use smol_str::SmolStr;
use strum::VariantArray;

use super::calls::Call;
use super::hardware::{FIRST_HARDWARE_SEED, Hardware};
use super::manifests::Work;
use super::object::Id;
use super::plain::FIRST_PLAIN_SEED;
use super::pods::Fate;
use super::promises::Audit;
use super::replicas::Replicas;
use super::store::Store;

/// How long faults go on.
pub const STORM: Span = Span::seconds(50);
/// Longer than any timeout or pause that the manifests leave to run.
pub const QUIET: Span = Span::seconds(1200);
/// Longer too than the wait for a guarantee, and than any step that is planned in the storm.
pub const LONG_QUIET: Span = Span::seconds(3600);
const MOST_STEPS: u32 = 30_000;
const LONGEST: Span = Span::seconds(12 * 3600);

/// A seed has only some of them, so that one kind does not always hide another.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Fault {
    Crash,
    Handover,
    LostReply,
    Refusal,
    Conflict,
    SlowCall,
    StaleCache,
    Relist,
    LostNode,
    StuckPod,
    Eviction,
    FailedPod,
    Edit,
    Suspension,
    Deletion,
    Stranger,
    QueueChange,
    Absence,
    LostUngate,
    DeletionInCreate,
    Veto,
    Sidecar,
    Drain,
    LongGrace,
    ForeignFinalizer,
    Scaling,
    QuotaChange,
    WrapperDeletion,
    WaitingPodDeletion,
    LabelRemoval,
    ResumeByHand,
    NoStock,
    NoAnswer,
    BookingExpiry,
    Revocation,
}

impl Fault {
    fn needs_pool(self) -> bool {
        use Fault::*;
        matches!(self, NoStock | NoAnswer | BookingExpiry | Revocation)
    }

    pub fn needs_plain_work(self) -> bool {
        use Fault::*;
        matches!(
            self,
            WrapperDeletion | WaitingPodDeletion | LabelRemoval | ResumeByHand
        )
    }
}

/// Replicas and works are named by their positions.
pub enum Step {
    /// The cluster's own controllers look at an object.
    Tend(Id),
    Submit(usize),
    FillGang(usize),
    Strike(Fault),
    Resume(usize),
    NodeReturns(SmolStr),
    /// An object's owner deletes it.
    Delete(Uid),
    Uncordon(SmolStr),
    Scale(Uid, u32),
    /// The autoscaler answers a ProvisioningRequest, or takes its nodes back.
    Answer(Uid, Option<Fault>),
    GrowFor(Id),
    Land(Call),
    Give(usize, Box<Input>),
    Deliver(usize, WatchId),
    Run(usize),
    /// The leader gets SIGTERM.
    Terminate,
    Stopped(usize),
    Elect,
}

/// From here on work has users, and queues give notice. Every second seed has plain work.
pub const FIRST_USER_SEED: u64 = 3_000_000;
/// From here on there are also Connect servers and standalone Spark clusters.
pub const FIRST_SERVER_SEED: u64 = 4_000_000;

pub type Tally = BTreeMap<String, u64>;

pub struct World {
    pub rng: Rng,
    pub store: Store,
    pub faults: Vec<Fault>,
    pub has_plain_work: bool,
    pub has_users: bool,
    pub has_servers: bool,
    pub hardware: Option<Hardware>,
    pub calm_from: Time,
    pub works: Vec<Work>,
    pub replicas: Replicas,
    pub fates: BTreeMap<Uid, Fate>,
    pub audit: Audit,
    /// Refusals and others' finalizers last until this is set.
    pub is_repaired: bool,
    /// The checks that have failed, and what each saw first.
    pub breaches: BTreeMap<&'static str, String>,
    pub tally: Tally,
    pub trace: Option<String>,
    /// When an object last changed, or Muster last asked for a change.
    pub last_write: Time,
    agenda: BTreeMap<(Time, u64), Step>,
    planned: u64,
    start: Time,
    /// How much of the history has been checked and told.
    spread: usize,
}

impl World {
    pub fn new(seed: u64, traced: bool) -> Self {
        let (mut rng, mut store) = (Rng::with_seed(seed), Store::default());
        let start = Time::default() + Span::seconds(1_800_000_000);
        store.now = start;
        let share = rng.u32(1..=4);
        let hardware = (FIRST_HARDWARE_SEED..FIRST_USER_SEED)
            .contains(&seed)
            .then(|| Hardware::new(&mut rng));
        let has_plain_work =
            seed >= FIRST_PLAIN_SEED && (seed < FIRST_HARDWARE_SEED || seed % 2 == 1);
        let has_pool = hardware.as_ref().is_some_and(|it| it.has_pool);
        Self {
            faults: Fault::VARIANTS
                .iter()
                .copied()
                .filter(|fault| has_plain_work || !fault.needs_plain_work())
                .filter(|fault| has_pool || !fault.needs_pool())
                .filter(|_| rng.u32(..6) < share)
                .collect(),
            has_plain_work,
            has_users: seed >= FIRST_USER_SEED,
            has_servers: seed >= FIRST_SERVER_SEED,
            hardware,
            rng,
            store,
            calm_from: start + STORM,
            works: Vec::new(),
            replicas: Replicas::default(),
            fates: BTreeMap::new(),
            audit: Audit::default(),
            is_repaired: false,
            breaches: BTreeMap::new(),
            tally: Tally::new(),
            trace: traced.then(String::new),
            last_write: start,
            agenda: BTreeMap::new(),
            planned: 0,
            start,
            spread: 0,
        }
    }

    pub fn now(&self) -> Time {
        self.store.now
    }

    pub fn note(&mut self, words: impl FnOnce() -> String) {
        let seconds = (self.now() - self.start).as_millis() as f64 / 1000.0;
        self.trace
            .iter_mut()
            .zip([words])
            .for_each(|(trace, words)| writeln!(trace, "{seconds:9.3} {}", words()).unwrap());
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    pub fn fail(&mut self, check: &'static str, words: String) {
        self.breaches.entry(check).or_insert(words);
    }

    pub fn one_in(&mut self, so_many: u32) -> bool {
        self.rng.u32(..so_many) == 0
    }

    /// Whether a fault strikes at one of its chances.
    pub fn strikes(&mut self, fault: Fault, one_in: u32) -> bool {
        let strikes =
            self.now() < self.calm_from && self.faults.contains(&fault) && self.one_in(one_in);
        if strikes {
            self.count(format!("fault {fault:?}"));
        }
        strikes
    }

    pub fn within(&mut self, millis: RangeInclusive<i64>) -> Time {
        self.now() + Span::millis(self.rng.i64(millis))
    }

    pub fn plan_at(&mut self, at: Time, step: Step) {
        self.planned += 1;
        self.agenda.insert((at, self.planned), step);
    }

    pub fn plan(&mut self, millis: RangeInclusive<i64>, step: Step) {
        let at = self.within(millis);
        self.plan_at(at, step);
    }

    /// Checks each new change, and tells the watches and the cluster's controllers of it. `sender` is the replica and
    /// the wrapper for which Muster made them.
    pub fn spread(&mut self, sender: Option<(usize, &Uid)>) {
        while let Some(change) = self.store.history.get(self.spread).cloned() {
            (self.spread, self.last_write) = (self.spread + 1, self.now());
            self.note(|| super::trace::change(&change));
            self.check_change(&change, sender);
            self.wake_watches(&change);
            self.wake_controllers(&change);
            self.wake_gang_makers(&change);
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Tend(id) => self.tend(&id),
            Step::Submit(work) => self.submit(work),
            Step::FillGang(work) => self.fill_gang(work),
            Step::Strike(fault) => self.strike(fault),
            Step::Resume(work) => self.revise(work, |work| work.suspend = false),
            Step::Delete(uid) => {
                self.audit.last_edit = Some(self.now());
                if let Some(id) = self.store.find(&uid).map(|theirs| theirs.id.clone()) {
                    _ = self.store.delete(&id, None);
                }
            }
            Step::NodeReturns(name) => self.set_ready(&name, true),
            Step::Uncordon(name) => self.set_cordon(&name, false),
            Step::Scale(item, size) => self.scale(&item, size),
            Step::Answer(request, fault) => self.answer_request(&request, fault),
            Step::GrowFor(pod) => self.grow_for_pending(&pod),
            Step::Terminate => self.stop_leader(),
            Step::Land(call) => self.land(call),
            Step::Give(replica, input) => self.give(replica, *input),
            Step::Deliver(replica, feed) => self.deliver(replica, &feed),
            Step::Run(replica) => self.run_engine(replica),
            Step::Stopped(replica) => self.stopped(replica),
            Step::Elect => self.elect(),
        }
        self.spread(None);
    }

    /// Runs until nothing has been written for so long, or a promise is broken.
    pub fn settle(&mut self, quiet: Span) {
        self.spread(None);
        let began = self.now();
        for _ in 0..MOST_STEPS {
            let end = self.last_write.max(began) + quiet;
            let next = self
                .agenda
                .first_key_value()
                .map_or(end, |((at, _), _)| end.min(*at));
            if next > self.now() + Span::seconds(1) {
                self.check_pause(next);
            }
            match self.agenda.first_entry().filter(|next| next.key().0 < end) {
                _ if !self.breaches.is_empty() => return,
                _ if self.store.now > began + LONGEST => break,
                Some(next) => {
                    let ((at, _), step) = next.remove_entry();
                    self.store.now = at;
                    self.take(step);
                }
                None => return self.store.now = end,
            }
        }
        self.fail(
            "settles",
            format!("it is still busy after {LONGEST}, or {MOST_STEPS} steps"),
        );
    }
}
