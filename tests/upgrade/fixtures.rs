//! The files of stored objects: `tests/upgrade/<release>/<setup>.jsonl`, with one object a line.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use crate::Setup;
use crate::harness::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/upgrade");
/// The ConfigMap that is created last, and so tells when the objects were saved.
pub const SAVED: &str = "saved";
const TIME_LENGTH: usize = "2000-01-01T00:00:00".len();

fn file(release: &Path, setup: &Setup) -> PathBuf {
    release.join(format!("{}.jsonl", setup.name))
}

pub fn save(release: &str, setup: &Setup, objects: &[Value]) {
    let folder = Path::new(FOLDER).join(release);
    fs::create_dir_all(&folder).unwrap();
    fs::write(
        file(&folder, setup),
        String::from_iter(objects.iter().map(|object| format!("{object}\n"))),
    )
    .unwrap();
}

/// The files of this setup, one for each release.
pub fn files(setup: &Setup) -> Vec<PathBuf> {
    let releases = fs::read_dir(FOLDER)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir());
    releases.map(|release| file(&release, setup)).collect()
}

/// The objects as if they had been saved just now, so that no timeout has passed.
pub fn load(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    let parse = |text: &str| {
        Vec::from_iter(
            text.lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()),
        )
    };
    let saved = parse(&text)
        .iter()
        .find(|object| object.name() == SAVED)
        .unwrap()
        .time("metadata.creationTimestamp");
    parse(&shift_times(
        &text,
        SignedDuration::from_secs(Timestamp::now().as_second() - saved.as_second()),
    ))
}

/// Messages have times in them too.
fn shift_times(text: &str, by: SignedDuration) -> String {
    let mut shifted = text.to_owned();
    for (letter, _) in text.match_indices('T') {
        let start = letter.saturating_sub("2000-01-01".len());
        let place = start..start + TIME_LENGTH;
        if let Some(time) = text
            .get(place.clone())
            .and_then(|time| format!("{time}Z").parse::<Timestamp>().ok())
        {
            shifted.replace_range(place, &(time + by).to_string()[..TIME_LENGTH]);
        }
    }
    shifted
}

#[test]
fn times_are_shifted_wherever_they_stand() {
    let text = r#"{"since": "2026-12-31T23:59:59.5Z", "message": "The next Try is at 2026-01-01T00:00:00Z"}"#;
    let later = r#"{"since": "2027-01-01T00:00:01.5Z", "message": "The next Try is at 2026-01-01T00:00:02Z"}"#;
    assert_eq!(shift_times(text, SignedDuration::from_secs(2)), later);
}
