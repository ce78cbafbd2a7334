//! Spark's size strings: a whole number and a unit, in powers of 1024.

use super::Problem;
use super::conf::Conf;

const WANTED: &str = "a whole number and a unit with no space between, such as 1536m or 2g";

/// The unit of a number that has none, as a power of two.
#[derive(Clone, Copy)]
pub enum Bare {
    Bytes = 0,
    Mebibytes = 20,
}

pub fn bytes(text: &str, bare: Bare) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let shift = match unit.split_at_checked(1) {
        None if unit.is_empty() => bare as usize,
        Some(("b", "")) => 0,
        Some((letter, "" | "b" | "i" | "ib")) => 10 * ("kmgtp".find(letter)? + 1),
        _ => return None,
    };
    number
        .parse::<u64>()
        .ok()?
        .checked_mul(1 << shift)
        .filter(|bytes| i64::try_from(*bytes).is_ok())
}

/// Reads a size in MiB, rounded down.
///
/// The text also reaches the JVM's `-Xmx` and parts of Spark that take a bare number as bytes, so `2048`, `2gb` and
/// `2Gi` would give a pod of the right size in which nothing starts. Such spellings are replaced.
pub fn resolve(conf: &mut Conf, key: &str, bare: Bare) -> Result<Option<u64>, Problem> {
    let mebibytes = conf
        .parsed(key, WANTED, |text| bytes(text, bare))?
        .map(|bytes| bytes >> 20);
    if let Some(mebibytes) = mebibytes
        && !conf
            .text(key)
            .is_some_and(|text| text.ends_with(['m', 'g', 'M', 'G']))
    {
        conf.set(key, format!("{mebibytes}m"));
    }
    Ok(mebibytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_powers_of_1024_in_any_case() {
        for text in [
            "1g",
            "1G",
            "1gb",
            "1Gi",
            "1GiB",
            "1024",
            "1024m",
            "1048576k",
            "1073741824b",
        ] {
            assert_eq!(bytes(text, Bare::Mebibytes), Some(1 << 30), "{text}");
        }
        assert_eq!(bytes("1024", Bare::Bytes), Some(1024));
    }

    #[test]
    fn what_spark_refuses_is_not_a_size() {
        for text in [
            "",
            "g",
            "1.5g",
            "2 g",
            "-1g",
            "+1g",
            "1e3",
            "1x",
            "1bb",
            "1é",
            "8192p",
            "99999999999999999999",
        ] {
            assert_eq!(bytes(text, Bare::Mebibytes), None, "{text}");
        }
    }
}
