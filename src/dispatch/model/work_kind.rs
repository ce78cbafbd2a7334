//! Which earlier runs count as the same kind of work.

use std::hash::{DefaultHasher, Hash, Hasher};

use muster_api::usage::Run;
use muster_api::{ResourceList, Span};

/// Hashes of ever fewer of a gang's properties. A prediction comes from the first of them that has any runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkKind {
    /// By user, queue, name stem and image: with size and run timeout, with size, and with neither.
    pub series: [u64; 3],
    /// By user and queue.
    pub user: u64,
    pub queue: u64,
    pub has_timeout: bool,
}

/// A name without what differs from run to run: numbers, dates, hashes and the suffix of `generateName`.
fn stem(name: &str) -> Vec<&str> {
    let is_generated =
        |part: &str| part.len() == 5 && !part.contains(['a', 'e', 'i', 'o', 'u', 'y']);
    let mut parts = name.split(['-', '.', '_']);
    let first = parts.next().unwrap_or_default();
    let rest =
        parts.filter(|part| !part.contains(|c: char| c.is_ascii_digit()) && !is_generated(part));
    let first = first.trim_end_matches(|c: char| c.is_ascii_digit());
    [first].into_iter().chain(rest).collect()
}

/// An image without its tag or digest, which change with each build.
fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or_default();
    name.rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(name, |(repository, _)| repository)
}

fn hash(value: impl Hash) -> u64 {
    let mut state = DefaultHasher::new();
    value.hash(&mut state);
    state.finish()
}

impl WorkKind {
    pub fn new(
        (queue, user): (&str, &str),
        (name, image): (&str, &str),
        request: &ResourceList,
        timeout: Option<Span>,
    ) -> Self {
        let queue = hash(queue);
        let user = hash((queue, user));
        let series = hash((user, stem(name), repository(image)));
        let sized = hash((series, request));
        Self {
            series: [hash((sized, timeout)), sized, series],
            user,
            queue,
            has_timeout: timeout.is_some(),
        }
    }

    /// A kind of which only `user` and `queue` have a meaning.
    pub fn of_user(queue: &str, user: &str) -> Self {
        Self::new((queue, user), ("", ""), &ResourceList::new(), None)
    }

    pub fn of(run: &Run) -> Self {
        let account = (run.account.queue.as_str(), run.account.user.as_str());
        Self::new(account, (&run.name, &run.image), &run.request, run.timeout)
    }

    /// The most alike first.
    pub fn levels(&self) -> impl Iterator<Item = u64> {
        self.series.into_iter().chain([self.user, self.queue])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stem_leaves_out_what_differs_from_run_to_run() {
        for (name, expected) in [
            ("train-x7k2p", "train"),
            ("train-bcdfg", "train"),
            ("nightly-etl-29384756", "nightly etl"),
            ("sweep17-2030-01-01-lr", "sweep lr"),
            ("job/train-small", "job/train small"),
        ] {
            assert_eq!(stem(name).join(" "), expected);
        }
    }

    #[test]
    fn a_new_build_of_an_image_is_the_same_image() {
        for image in [
            "host:5000/ml",
            "host:5000/ml:v2",
            "host:5000/ml:v2@sha256:0a",
        ] {
            assert_eq!(repository(image), "host:5000/ml");
        }
    }
}
