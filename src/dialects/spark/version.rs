//! The Spark releases whose submissions differ.

use super::{Problem, Setting};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    /// Before 3.5, or unknown. It is submitted as 3.5.
    Older,
    #[default]
    V3_5,
    V4_0,
    V4_1,
    V4_2,
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version
        .trim()
        .trim_start_matches('v')
        .split(['.', '-', '+'])
        .map(str::parse);
    Some((
        numbers.next()?.ok()?,
        numbers.next().and_then(Result::ok).unwrap_or(0),
    ))
}

pub fn release(version: &str, warnings: &mut Vec<Problem>) -> Result<Release, Problem> {
    let mut taken_as = |release, message| {
        warnings.push(Problem::new(Setting::Version, message));
        release
    };
    Ok(match major_and_minor(version) {
        Some((..3, _)) => {
            return Err(Problem::new(
                Setting::Version,
                "Spark before 3.0 has no pod templates; use 3.5 or later",
            ));
        }
        Some((3, ..5)) => taken_as(
            Release::Older,
            "it is older than 3.5, and is submitted as 3.5",
        ),
        Some((3, _)) => Release::V3_5,
        Some((4, 0)) => Release::V4_0,
        Some((4, 1)) => Release::V4_1,
        Some((4, 2)) => Release::V4_2,
        Some(_) => taken_as(
            Release::V4_2,
            "it is newer than 4.2, and is submitted as 4.2",
        ),
        // The operators never parse it, so manifests hold words such as "latest".
        None => taken_as(
            Release::Older,
            "it is not a version such as 4.0.1, so the application is submitted as 3.5",
        ),
    })
}
