//! An application whose cluster is played by hand, through the real lifecycle.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{PodLoss, Reason, Span, State, Time, Why};
use muster_workload::item::ValidatedItems;
use muster_workload::lifecycle;
use muster_workload::lifecycle::{
    ApiFeedback, Clock, ObjectState, Observed, StepInput, Verdict, must_be_stored,
};
use muster_workload::testing::owner;
use muster_workload::view::{Membership, Object, Phase, Pod};

use super::*;

/// One that cannot happen in the current state only lets a second pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Admit,
    Create,
    Refuse,
    DriverRuns,
    DriverIsReady,
    /// So many are ready, and no others exist.
    Executors(usize),
    Exit(i32),
    Evict,
    /// What an ended attempt has left goes.
    Clear,
    LongWait,
    /// A write of status that no decision forces.
    Publish,
}

pub struct Play {
    pub record: WrapperStatus,
    /// With the status as last written.
    pub object: Value,
    stored: WrapperStatus,
    spec: WrapperSpec,
    validated: ValidatedItems,
    /// The driver pod, and its status.
    driver: Option<(Pod, Value)>,
    executors: usize,
    feedback: BTreeMap<String, ApiFeedback>,
    now: Time,
}

impl Play {
    pub fn new(fields: &str) -> Self {
        let mut translation = translate(fields);
        translation
            .spec
            .items
            .retain(|item| ["driver", "executors"].contains(&item.name.as_str()));
        translation
            .spec
            .items
            .iter_mut()
            .flat_map(|item| &mut item.task_groups)
            .for_each(|g| g.template_file = None);
        let (validated, now) = (
            validate_items(&Apache::default(), &translation).unwrap(),
            Time::default() + Span::seconds(1),
        );
        let (record, object, spec) = (
            lifecycle::new_record(now),
            manifest(fields),
            translation.spec,
        );
        let feedback = BTreeMap::new();
        Self {
            stored: record.clone(),
            record,
            object,
            spec,
            validated,
            driver: None,
            executors: 0,
            feedback,
            now,
        }
    }

    pub fn run(&mut self, events: &[Event]) {
        for event in events {
            self.now = self.now + Span::seconds(if *event == Event::LongWait { 3600 } else { 1 });
            self.happen(*event);
            let (observed, clock) = (&self.observe(), &Clock::at(self.now));
            let (spec, validated, verdict) = (&self.spec, &self.validated, Verdict::Nothing);
            let input = StepInput {
                spec,
                timeouts: spec.timeouts,
                validated,
                observed,
                verdict,
                clock,
            };
            self.record = lifecycle::advance(&input, &self.record);
            if *event == Event::Publish || must_be_stored(&self.stored, &self.record) {
                self.object["status"] = self.status(self.now);
                self.stored = self.record.clone();
                assert_eq!(
                    self.status(self.now + Span::seconds(99_999)),
                    self.object["status"],
                    "it has not settled"
                );
            }
        }
    }

    fn status(&self, now: Time) -> Value {
        let (object, observed) = (&read(&self.object), &self.observe());
        Apache::default().status(&Report {
            object,
            spec: &self.spec,
            record: &self.record,
            observed,
            now,
        })
    }

    fn pod(&self, item: &str, phase: Phase) -> Pod {
        let member = Membership {
            attempt: self.record.attempt,
            item: item.into(),
            group: item.into(),
            ..Default::default()
        };
        let (name, uid) = (item.into(), item.into());
        Pod {
            name,
            uid,
            created: self.record.admitted_at.unwrap(),
            member: Some(member),
            phase,
            ..Pod::default()
        }
    }

    fn happen(&mut self, event: Event) {
        let (state, new_driver) = (
            self.record.state,
            self.driver.is_none() && self.record.state == State::Starting,
        );
        match (
            event,
            self.driver
                .as_mut()
                .filter(|(pod, _)| pod.is_live() && state.is_active()),
        ) {
            (Event::Admit, _) if state == State::Pending => {
                lifecycle::list_items(&mut self.record, &self.validated, |_, _| Default::default());
                lifecycle::admit(&mut self.record, &self.validated, self.now);
                self.feedback.clear();
            }
            (Event::Create, _) if new_driver => {
                self.driver = Some((self.pod("driver", Phase::Pending), json!({})))
            }
            (Event::Refuse, _) if new_driver => {
                let object_state = ObjectState::Refused(Why::new(Reason::ItemRefused, "no"));
                self.feedback.insert(
                    "driver".into(),
                    ApiFeedback {
                        object_state,
                        ..ApiFeedback::default()
                    },
                );
            }
            (Event::DriverRuns, Some((pod, _))) => pod.phase = Phase::Running,
            (Event::DriverIsReady, Some((pod, _))) => {
                (pod.phase, pod.ready) = (Phase::Running, true)
            }
            (Event::Executors(count), Some(_)) => self.executors = count,
            (Event::Executors(0), None) => self.executors = 0,
            (Event::Exit(_) | Event::Evict, Some((pod, status))) => {
                let code = if let Event::Exit(code) = event {
                    code
                } else {
                    137
                };
                let end = json!({"terminated": {"exitCode": code, "message": "password=hunter2"}});
                *status = json!({"containerStatuses": [{"name": "spark-kubernetes-driver", "state": end}]});
                (pod.phase, pod.ready) = (
                    if code == 0 {
                        Phase::Succeeded
                    } else {
                        Phase::Failed
                    },
                    false,
                );
                let loss = PodLoss {
                    at: self.now,
                    reason: Reason::Disrupted,
                    message: String::new(),
                };
                pod.loss = (event == Event::Evict).then_some(loss);
            }
            (Event::Clear, _) if !state.is_active() => (self.driver, self.executors) = (None, 0),
            _ => {}
        }
    }

    fn observe(&self) -> Observed {
        let object = self.driver.as_ref().map(|(_, status)| {
            let mut metadata = json!({"name": "train-0-driver", "uid": "driver"});
            metadata["labels"] = json!(owner().labels(self.record.attempt, "driver"));
            metadata["ownerReferences"] = json!([{"uid": owner().uid, "controller": true}]);
            Arc::new(Object::new(
                GroupKind::POD,
                &read(&json!({"metadata": metadata, "status": status})),
            ))
        });
        let executors = (0..self.executors).map(|_| Pod {
            ready: true,
            ..self.pod("executors", Phase::Running)
        });
        let pods = self
            .driver
            .iter()
            .map(|(pod, _)| pod.clone())
            .chain(executors)
            .map(Arc::new)
            .collect();
        Observed::new(
            &self.record,
            object.into_iter().collect(),
            pods,
            &self.feedback,
        )
    }
}
