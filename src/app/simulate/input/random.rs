//! The `random` entries of a trace: streams of jobs that are drawn from a seed.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use fastrand::Rng;
use muster_api::{Labels, ResourceList, Span, Time, Toleration};
use serde::Deserialize;
use smol_str::SmolStr;

use super::Reader;
use super::error::{InputError, MAX_OVERESTIMATE, Problem};
use super::jobs::{GroupEntry, TraceDuration, accepted_flavors, numbered, queue_or_default};
use crate::app::manifest::Cursor;
use crate::app::simulate::report::seconds;
use crate::app::simulate::scenario::Job;

/// The timeouts that people pick, in minutes. Longer ones are whole days.
const ROUND_MINUTES: [f64; 9] = [5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 240.0, 480.0, 720.0];

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a range such as {min: ..., max: ...}"
)]
struct Range<T> {
    min: T,
    max: T,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a stream of jobs with count, every and so on"
)]
struct RandomEntry {
    name: Option<String>,
    #[serde(default)]
    seed: u64,
    count: u32,
    #[serde(default)]
    submit: TraceDuration,
    every: TraceDuration,
    queue: Option<String>,
    #[serde(default)]
    user: SmolStr,
    #[serde(default)]
    priority: i32,
    #[serde(default)]
    flavors: Vec<String>,
    /// The weight of each gang size.
    pods: BTreeMap<String, u32>,
    resources: ResourceList,
    node_selector: Option<Labels>,
    tolerations: Option<Vec<Toleration>>,
    duration: Range<TraceDuration>,
    overestimate: Option<Range<f64>>,
}

fn whole_seconds(seconds: f64) -> Span {
    Span::seconds(seconds.round() as i64)
}

fn rounded_up(seconds: f64) -> Span {
    let round = ROUND_MINUTES
        .into_iter()
        .map(|minutes| minutes * 60.0)
        .find(|round| *round >= seconds);
    whole_seconds(round.unwrap_or((seconds / 86_400.0).ceil() * 86_400.0))
}

impl RandomEntry {
    fn check(&self, cursor: &Cursor) -> Result<(), InputError> {
        if self.duration.min.0 < Span::seconds(1) || self.duration.min.0 > self.duration.max.0 {
            return Err(Problem::BadDurationRange.at(&cursor.at("duration")));
        }
        if self
            .overestimate
            .as_ref()
            .is_some_and(|by| by.min <= 0.0 || by.min > by.max || by.max > MAX_OVERESTIMATE)
        {
            return Err(Problem::BadOverestimate.at(&cursor.at("overestimate")));
        }
        if self.pods.values().all(|weight| *weight == 0) {
            return Err(Problem::NoWeightedSize.at(&cursor.at("pods")));
        }
        Ok(())
    }
}

impl Reader {
    pub(super) fn read_random(&mut self, cursor: &Cursor) -> Result<(), InputError> {
        let stream: RandomEntry = cursor.read()?;
        stream.check(cursor)?;
        let flavors = accepted_flavors(&stream.flavors, cursor)?;
        self.check_job_limit(stream.count as usize)
            .map_err(|problem| problem.at(&cursor.at("count")))?;
        self.add_expanded_size(cursor, stream.count as usize + stream.pods.len())?;
        let (mut sizes, mut total) = (Vec::new(), 0);
        for (size, weight) in &stream.pods {
            let size: NonZeroU32 = size
                .parse()
                .map_err(|_| Problem::BadGangSize.at(&cursor.at("pods").at(size)))?;
            let (node_selector, tolerations) =
                (stream.node_selector.clone(), stream.tolerations.clone());
            let resources = Some(stream.resources.clone());
            let pods = GroupEntry {
                pods: Some(size),
                resources,
                node_selector,
                tolerations,
                ..GroupEntry::default()
            };
            total += u64::from(*weight);
            sizes.push((total, Job::validate_items(vec![pods.group(cursor, 0)?])));
        }
        // Entries that share a seed must not submit the same jobs at the same times.
        let mut rng =
            Rng::with_seed(self.seed.unwrap_or(stream.seed) ^ self.random_entries.rotate_left(32));
        self.random_entries += 1;
        let name = stream
            .name
            .unwrap_or_else(|| format!("random{}", self.random_entries));
        let (shortest, longest) = (
            seconds(stream.duration.min.0),
            seconds(stream.duration.max.0),
        );
        let (queue, mut clock) = (
            queue_or_default(stream.queue.as_deref()),
            seconds(stream.submit.0),
        );
        for number in 1..=stream.count {
            // Every job takes the same draws, so that changing one field leaves the rest of the trace as it was.
            let (size, length, excess, gap) = (rng.f64(), rng.f64(), rng.f64(), rng.f64());
            let duration = (shortest * (longest / shortest).powf(length)).round();
            let factor = stream
                .overestimate
                .as_ref()
                .map(|by| by.min + (by.max - by.min) * excess);
            let size = sizes.partition_point(|(below, _)| *below <= (size * total as f64) as u64);
            self.scenario.jobs.push(Job {
                name: numbered(&name, number, stream.count),
                queue: queue.clone(),
                user: stream.user.clone(),
                image: SmolStr::default(),
                priority: stream.priority,
                flavors: flavors.clone(),
                submit: Time::default() + whole_seconds(clock),
                duration: whole_seconds(duration),
                timeout: factor.map(|factor| rounded_up(duration * factor)),
                validated: sizes[size.min(sizes.len() - 1)].1.clone(),
            });
            clock -= seconds(stream.every.0) * (1.0 - gap).ln();
        }
        Ok(())
    }
}
