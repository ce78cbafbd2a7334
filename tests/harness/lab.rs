//! The cluster and controller that the tests of one binary share, and whose turn it is to use them.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};
use std::{panic, thread};

use super::controller::{self, Controller};
use super::listening::{self, Listening};
use super::seats::Seat;
use super::{Cluster, Scenario};

/// Only a failing test waits this long. The garbage collector alone may need 30 s to learn of a new kind.
const PATIENCE: Duration = Duration::from_secs(90);
const LOG_LINES: usize = 20;

thread_local! {
    /// The start of a test's failure, to be repeated after all that is printed for it. CI shows only the end.
    pub(super) static LAST_PANIC: Cell<String> = const { Cell::new(String::new()) };
}

pub struct Lab {
    pub cluster: Cluster,
    flags: Vec<&'static str>,
    controller: Mutex<Option<Listening>>,
    turns: RwLock<()>,
    names: AtomicU32,
}

pub(super) enum Turn {
    Shared(RwLockReadGuard<'static, ()>, Rc<Seat>),
    Exclusive(RwLockWriteGuard<'static, ()>),
}

impl Lab {
    /// Starts `muster controller` with these flags, and lets it run work without the admission policy.
    pub fn new(cluster: Cluster, flags: &[&'static str]) -> Self {
        Controller::grant_rights(&cluster, flags);
        Self::start(cluster, [flags, &["--no-policy"]].concat())
    }

    /// Applies the admission policy, and starts a controller that requires it.
    pub fn guarded(cluster: Cluster, flags: &[&'static str]) -> Self {
        cluster.apply_policy();
        Self::requiring_policy(cluster, flags)
    }

    /// Its controller starts no work until the test applies the admission policy.
    pub fn requiring_policy(cluster: Cluster, flags: &[&'static str]) -> Self {
        Controller::grant_rights(&cluster, flags);
        Self::start(cluster, flags.to_vec())
    }

    fn start(cluster: Cluster, flags: Vec<&'static str>) -> Self {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |failure| {
            LAST_PANIC.set(failure.to_string().chars().take(600).collect());
            print(failure);
        }));
        let controller = Mutex::new(Some(Listening::start(&cluster, &flags)));
        Self {
            cluster,
            flags,
            controller,
            turns: RwLock::default(),
            names: AtomicU32::default(),
        }
    }

    /// For a cluster in which something else runs the controller.
    pub fn without_controller(cluster: Cluster) -> Self {
        Self {
            cluster,
            flags: Vec::new(),
            controller: Mutex::default(),
            turns: RwLock::default(),
            names: AtomicU32::default(),
        }
    }

    /// A scenario that runs beside others. A test takes one at most: see [`Scenario::neighbour`].
    pub fn shared(&'static self) -> Scenario {
        Scenario::new(self, self.shared_turn())
    }

    /// A scenario in the namespace and queue of this name, which it creates if they do not exist.
    pub fn named(&'static self, name: &str) -> Scenario {
        Scenario::named(self, self.shared_turn(), name)
    }

    fn shared_turn(&'static self) -> Turn {
        Turn::Shared(
            self.turns.read().unwrap_or_else(PoisonError::into_inner),
            Seat::take(),
        )
    }

    /// A scenario that has the cluster to itself, and so may stop the controller or count requests.
    pub fn exclusive(&'static self) -> Scenario {
        Scenario::new(
            self,
            Turn::Exclusive(self.turns.write().unwrap_or_else(PoisonError::into_inner)),
        )
    }

    /// All are of one length, so none is a part of another.
    pub(super) fn unique_name(&self) -> String {
        format!("t{:04}", self.names.fetch_add(1, Ordering::Relaxed))
    }

    fn controller(&self) -> MutexGuard<'_, Option<Listening>> {
        self.controller
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn has_controller(&self) -> bool {
        self.controller().is_some()
    }

    /// The body of the controller's answer for a path such as `/metrics`.
    pub fn ask_controller(&self, path: &str) -> Result<String, String> {
        let address = self
            .controller()
            .as_mut()
            .and_then(|controller| controller.address(&self.cluster));
        listening::get(&address.ok_or("the controller is not listening")?, path)
    }

    pub(super) fn kill_controller(&self) {
        *self.controller() = None;
    }

    pub(super) fn restart_controller(&self, more_flags: &[&str]) {
        self.kill_controller();
        *self.controller() = Some(Listening::start(
            &self.cluster,
            &[&self.flags, more_flags].concat(),
        ));
    }

    /// Tries until `attempt` succeeds. Its error says what it saw instead, and the last one is shown on a failure.
    #[track_caller]
    pub fn wait<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(10));
        loop {
            let seen = match attempt() {
                Ok(found) => return found,
                Err(seen) => seen,
            };
            let exit = self
                .controller()
                .as_mut()
                .and_then(|controller| controller.process.exit());
            if let Some(status) = exit {
                panic!(
                    "the controller ended ({status}) during the wait for {what}. Last seen: {seen}"
                );
            }
            assert!(
                Instant::now() < deadline,
                "gave up waiting for {what}. Last seen: {seen}"
            );
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    }

    /// The end of the controller's log, after the last earlier lines that have this word.
    pub fn log_tail(&self, word: &str) -> String {
        let log = controller::log(&self.cluster);
        let lines: Vec<_> = log.lines().collect();
        let (earlier, end) = lines.split_at(lines.len().saturating_sub(LOG_LINES));
        let own: Vec<_> = earlier
            .iter()
            .copied()
            .filter(|line| line.contains(word))
            .collect();
        [&own[own.len().saturating_sub(LOG_LINES)..], &["..."], end]
            .concat()
            .join("\n")
    }
}
