//! The name that was probably meant.

/// Case costs nothing, and one slip is allowed for every four letters.
pub fn among<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (word, allowed) = (word.to_lowercase(), (word.len() / 4).clamp(1, 3));
    let distances = known
        .into_iter()
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    distances
        .min()
        .filter(|(distance, _)| *distance <= allowed)
        .map(|(_, name)| name)
}
