//! The Standard Workload Format of the Parallel Workloads Archive, version 2.2: one job on a line, in 18 numbers of
//! which -1 means unknown.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use muster_api::{Resources, Span, Time};
use muster_workload::item::{Group, MAX_PODS};
use smol_str::{SmolStr, format_smolstr};

use super::Reader;
use super::error::{BadNumber, InputError, Problem};
use super::jobs::{MAX_DURATION, queue_or_default};
use crate::app::simulate::report::seconds;
use crate::app::simulate::scenario::Job;

const FIELDS: [&str; 18] = [
    "job number",
    "submit time",
    "wait time",
    "run time",
    "allocated processors",
    "average CPU time",
    "used memory",
    "requested processors",
    "requested time",
    "requested memory",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum QueueColumn {
    Queue,
    Partition,
    User,
    Group,
}

pub struct SwfOptions {
    /// What one processor asks for.
    pub processor: Resources,
    pub per_pod: NonZeroU32,
    pub queue: Option<QueueColumn>,
}

struct Line([f64; 18]);

impl Line {
    fn parse(text: &str) -> Result<Self, Problem> {
        let words: Vec<_> = text.split_whitespace().collect();
        if words.len() != FIELDS.len() {
            return Err(Problem::SwfFieldCount {
                expected: FIELDS.len(),
                found: words.len(),
            });
        }
        let mut numbers = [0.0; 18];
        for (index, (word, name)) in words.into_iter().zip(FIELDS).enumerate() {
            let invalid = |cause| Problem::SwfField {
                number: index + 1,
                name,
                text: word.into(),
                cause,
            };
            let is_time = name.ends_with("time");
            numbers[index] = match word.parse::<f64>().ok().filter(|number| number.is_finite()) {
                None => return Err(invalid(BadNumber::Unreadable)),
                Some(number) if is_time && number > seconds(MAX_DURATION) => {
                    return Err(invalid(BadNumber::TooLong));
                }
                Some(number) if name.ends_with("processors") && number.fract() != 0.0 => {
                    return Err(invalid(BadNumber::Fraction));
                }
                Some(number) => number,
            };
        }
        Ok(Self(numbers))
    }

    fn get(&self, name: &str) -> Option<f64> {
        Some(self.0[FIELDS.iter().position(|known| *known == name)?])
            .filter(|number| *number >= 0.0)
    }

    /// Such as `user-3`. Empty if the number is unknown.
    fn named(&self, name: &str) -> SmolStr {
        let number = self.get(name);
        number
            .map(|number| format_smolstr!("{name}-{number}"))
            .unwrap_or_default()
    }

    fn positive(&self, name: &str) -> Option<f64> {
        self.get(name).filter(|number| *number > 0.0)
    }

    fn span(&self, name: &str) -> Option<Span> {
        Some(Span::millis((self.get(name)? * 1000.0).round() as i64))
    }

    /// The job's submit time, run time and processors, or why the line is skipped.
    fn required_fields(&self, per_pod: NonZeroU32) -> Result<(Span, Span, u32), &'static str> {
        match self.get("status") {
            // The whole job has a line of its own.
            Some(2.0..=4.0) => return Err("part of a checkpointed job"),
            Some(5.0) if self.positive("run time").is_none() => {
                return Err("cancelled before it started");
            }
            _ => {}
        }
        let processors = self
            .positive("allocated processors")
            .or(self.positive("requested processors"));
        let processors = processors.ok_or("no number of processors")? as u32;
        if processors.div_ceil(per_pod.get()) > MAX_PODS {
            return Err("more pods than a wrapper may have; raise --swf-per-pod");
        }
        Ok((
            self.span("submit time").ok_or("no submit time")?,
            self.span("run time").ok_or("no run time")?,
            processors,
        ))
    }
}

impl SwfOptions {
    /// Full pods, and one for the processors that are left over.
    fn groups(&self, processors: u32) -> Vec<Group> {
        let sizes = [
            ("full", processors / self.per_pod, self.per_pod.get()),
            ("rest", 1, processors % self.per_pod),
        ];
        let group = |(name, min_member, each): (&str, u32, u32)| Group {
            name: name.into(),
            min_member,
            min_resource: self.processor.times(each),
            ..Group::default()
        };
        sizes
            .into_iter()
            .filter(|(_, pods, each)| *pods > 0 && *each > 0)
            .map(group)
            .collect()
    }
}

impl Reader {
    pub fn read_swf(
        &mut self,
        file: &str,
        text: &str,
        options: &SwfOptions,
    ) -> Result<(), InputError> {
        let column = options
            .queue
            .map(|column| format!("{column:?}").to_lowercase());
        let mut items_by_size = BTreeMap::new();
        for (number, text) in (1..).zip(text.lines()) {
            let (place, text) = (
                format!("{file}:{number}"),
                text.split(';').next().unwrap_or_default().trim(),
            );
            if text.is_empty() {
                continue;
            }
            let at_line = |problem| InputError::Invalid {
                place: place.clone(),
                problem,
            };
            let line = Line::parse(text).map_err(at_line)?;
            let (submit, duration, processors) = match line.required_fields(options.per_pod) {
                Ok(fields) => fields,
                Err(cause) => {
                    *self.scenario.skipped.entry(cause).or_default() += 1;
                    continue;
                }
            };
            self.check_job_limit(1).map_err(at_line)?;
            if line
                .positive("requested memory")
                .or(line.positive("used memory"))
                .is_some()
            {
                self.warn_once(
                    place.clone(),
                    "memory is ignored: --swf-processor says what a processor asks for",
                );
            }
            if line.positive("preceding job").is_some() {
                self.warn_once(
                    place,
                    "the preceding job is ignored: each job comes at its submit time",
                );
            }
            let queue = column
                .as_ref()
                .and_then(|column| Some(format!("{column}-{}", line.get(column)?)));
            let validated = items_by_size
                .entry(processors)
                .or_insert_with(|| Job::validate_items(options.groups(processors)));
            self.scenario.jobs.push(Job {
                name: format!("job-{:07}", line.get("job number").unwrap_or_default()).into(),
                queue: queue_or_default(queue.as_deref()),
                user: line.named("user"),
                image: line.named("executable"),
                priority: 0,
                flavors: Default::default(),
                submit: Time::default() + submit,
                duration,
                timeout: line
                    .span("requested time")
                    .filter(|time| *time > Span::ZERO),
                validated: validated.clone(),
            });
        }
        Ok(())
    }
}
