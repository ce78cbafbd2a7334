//! When work runs or will run, for the page of the plan.

use muster_api::{Span, State, Time};
use muster_dispatch::raised_prediction;

use crate::app::report::Work;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Running,
    /// Room is kept for it.
    Reserved,
    /// It has only an estimated start.
    Expected,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub standing: Standing,
    /// A reservation may have none.
    pub start: Option<Time>,
    run: Option<Span>,
    evict_at: Option<Time>,
}

impl Slot {
    /// `None` for work that is not part of the plan.
    pub fn of(work: &Work) -> Option<Self> {
        let (meta, record) = (&work.object.meta, work.record.as_ref()?);
        let (standing, start) = match record.state {
            _ if meta.deleted.is_some() || meta.membership().is_some() => return None,
            state if state.is_active() => (Standing::Running, record.admitted_at),
            State::Pending if record.reserved_at.is_some() => {
                (Standing::Reserved, record.estimated_start)
            }
            State::Pending => (Standing::Expected, Some(record.estimated_start?)),
            _ => return None,
        };
        Some(Self {
            standing,
            start,
            run: record.expected_run,
            evict_at: record
                .eviction_notice
                .as_ref()
                .map(|notice| notice.evict_at),
        })
    }

    /// When it is expected to end. A run that has outlived its prediction gets the longer one, as in the dispatcher.
    pub fn end(&self, now: Time) -> Option<Time> {
        let end = self
            .start
            .zip(self.run)
            .and_then(|(start, run)| match self.standing {
                Standing::Running => Some(start + raised_prediction(run, now - start)?),
                _ => Some(start.max(now) + run),
            });
        end.into_iter().chain(self.evict_at).min()
    }
}
