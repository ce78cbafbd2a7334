//! Damage to text, and the words that parsers tend to get wrong.

use fastrand::Rng;

use super::one_of;

/// Each side of every width of integer, and of the stated limits.
pub const NUMBERS: &str = "0 1 2 3 -1 64 65 257 20000 20001 65536 2147483647 2147483648 -2147483648 4294967295 \
    4294967296 9007199254740993 9223372036854775807 -9223372036854775808 18446744073709551615 0.5 -0.5 1e-300 1e19 1e308";

const PIECES: &str = "- + . .. , : ; / * @ # & ! ? % = [ ] { } ' \" \\ _ 0 9 e E i m h d Ki Ei é ß İ １ 💥 \0 \u{202e} \
    \u{feff} NaN inf null ~ 99999999999999999999999999999999999999999";

pub fn word(rng: &mut Rng, words: &'static str) -> &'static str {
    one_of(rng, &Vec::from_iter(words.split(' ')))
}

/// A range of it that splits no character.
fn range(rng: &mut Rng, text: &str, longest: usize) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(rng.usize(..=text.len()));
    start..text.floor_char_boundary(start + rng.usize(..=longest))
}

/// Up to three edits.
pub fn damaged(rng: &mut Rng, sound: &str) -> String {
    let mut text = sound.to_owned();
    for _ in 0..rng.u32(..=3) {
        let place = range(rng, &text, 3);
        let (place, new) = match rng.u32(..8) {
            0 => (place, String::new()),
            1 => (place, word(rng, PIECES).into()),
            2 => (place.start..place.start, word(rng, PIECES).into()),
            3 => (
                place.start..place.start,
                one_of(rng, &[" ", "\n", "\t", "\r\n", "\n---\n"]).into(),
            ),
            4 => (place, text[range(rng, &text, 40)].into()),
            5 => (
                place.clone(),
                text[place].repeat(one_of(rng, &[2, 30, 1000])),
            ),
            _ => (digits(&text, place.start), word(rng, NUMBERS).into()),
        };
        text.replace_range(place, &new);
    }
    text
}

/// The next run of digits.
fn digits(text: &str, from: usize) -> std::ops::Range<usize> {
    let start = from + text[from..].find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    start
        ..text[start..]
            .find(|c: char| !c.is_ascii_digit())
            .map_or(text.len(), |length| start + length)
}
