//! A Kubernetes quantity as a whole number of thousandths. Nothing here goes through a float.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::ParseError;

/// An amount of one resource. Never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [(&str, i64); 10] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("", 0),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];
/// So many digits fit in 128 bits. Each factor of 1024 takes three of them.
const EXACT_DIGITS: usize = 38;

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1000);
    /// Kubernetes caps a quantity here too. Sums of millions of them stay far from overflow.
    pub const MAX: Self = Self(i64::MAX as u128 * 1000);

    pub const fn from_milli(milli: u128) -> Self {
        Self(milli)
    }

    pub const fn milli(self) -> u128 {
        self.0
    }

    /// In whole units: CPUs, bytes or devices.
    pub fn units(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or zero if `other` is larger.
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(usize, i64)> {
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * (index + 1), 0));
    }
    if let Some((_, exponent)) = DECIMAL.iter().find(|(known, _)| *known == suffix) {
        return Some((0, *exponent));
    }
    Some((
        0,
        suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
    ))
}

fn parse(text: &str) -> Option<Quantity> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let (shift, exponent) = scale(suffix)?;
    let digits = [whole, fraction].concat();
    let digits = digits.trim_start_matches('0');
    if digits.is_empty() {
        return Some(Quantity::ZERO);
    }
    let (kept, dropped) = digits.split_at(digits.len().min(EXACT_DIGITS - shift / 10 * 3));
    let mantissa = (kept.parse::<u128>().ok()?
        + u128::from(dropped.bytes().any(|digit| digit != b'0')))
        << shift;
    let exponent = exponent + 3 + dropped.len() as i64 - fraction.len() as i64;
    let power = u32::try_from(exponent.unsigned_abs())
        .ok()
        .and_then(|power| 10u128.checked_pow(power));
    let milli = if exponent >= 0 {
        power.map_or(u128::MAX, |power| mantissa.saturating_mul(power))
    } else {
        power.map_or(1, |power| mantissa.div_ceil(power))
    };
    Some(Quantity(milli).min(Quantity::MAX))
}

impl FromStr for Quantity {
    type Err = ParseError;

    /// Rounds up to a thousandth, as the API server does with a pod's resources.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).ok_or_else(|| ParseError::Quantity(text.chars().take(40).collect()))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_multiple_of(1000) {
            return write!(out, "{}m", self.0);
        }
        let units = self.0 / 1000;
        // Below 1Mi a number is more likely a count of CPUs or pods than of bytes.
        if units < 1 << 20 {
            return write!(out, "{units}");
        }
        let binary = (units.trailing_zeros() as usize / 10).min(BINARY.len());
        let decimal = DECIMAL
            .iter()
            .rev()
            .find(|(_, e)| *e >= 6 && units.is_multiple_of(10u128.pow(*e as u32)));
        match decimal {
            Some((suffix, exponent)) if binary < 2 => {
                write!(out, "{}{suffix}", units / 10u128.pow(*exponent as u32))
            }
            _ if binary > 0 => write!(out, "{}{}", units >> (10 * binary), BINARY[binary - 1]),
            _ => write!(out, "{units}"),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

struct NumberOrText;

impl de::Visitor<'_> for NumberOrText {
    type Value = Quantity;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a quantity such as 2, 500m or 4Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    /// A float prints as the shortest text that reads back as itself, which is what the user wrote.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrText)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    /// Not `x-kubernetes-int-or-string`, which would refuse `cpu: 0.5` although a pod takes it.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-preserve-unknown-fields": true,
            "minimum": 0,
            "maxLength": 64,
            "maxProperties": 0,
            "maxItems": 0,
            "not": {"enum": [true, false]},
            "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,4})?$",
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn milli(text: &str) -> u128 {
        text.parse::<Quantity>().unwrap().milli()
    }

    #[test]
    fn every_notation_is_read_exactly() {
        let cases = [
            ("1", 1000),
            ("+1.", 1000),
            (".5", 500),
            ("500m", 500),
            ("1.5Gi", 1_610_612_736_000),
            ("1G", 1_000_000_000_000),
            ("12e3", 12_000_000),
            ("12E-2", 120),
            ("1E", 10u128.pow(21)),
            ("0.000", 0),
            ("2305843009820358082561m", 2_305_843_009_820_358_082_561),
        ];
        for (text, expected) in cases {
            assert_eq!(milli(text), expected, "{text}");
        }
        assert_eq!(
            Quantity::ONE.plus("1Gi".parse().unwrap()).to_string(),
            "1073741825"
        );
    }

    #[test]
    fn what_is_finer_than_a_thousandth_rounds_up() {
        assert_eq!(milli("1n"), 1);
        assert_eq!(milli("1e-2000000000"), 1);
        assert_eq!(milli("1.0001"), 1001);
        assert_eq!(milli("1.00000000000000000000000000000000000001"), 1001);
    }

    #[test]
    fn a_huge_value_is_capped() {
        for text in [
            "1e2000000000",
            "99999999999999999999999999999999999999999999Ei",
        ] {
            assert_eq!(text.parse(), Ok(Quantity::MAX));
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "", ".", "-1", "1g", "1 Gi", "1.2.3", "Gi", "1e", "1ki", "1,5", "１",
        ] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_and_its_text_are_the_same_quantity() {
        let read: Vec<Quantity> = serde_json::from_str(r#"[1, "1", 1.0, 0.1, "100m"]"#).unwrap();
        assert_eq!(read, [1000, 1000, 1000, 100, 100].map(Quantity));
    }

    #[test]
    fn it_prints_as_people_write_it() {
        for text in [
            "0", "2500m", "2048", "2867Mi", "4Gi", "2G", "1500M", "1000Gi", "1048577",
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2048))]

        #[test]
        fn printing_loses_nothing(units in 0u128..1 << 22, shift in 0u32..40, whole: bool) {
            let quantity = Quantity((units << shift) * if whole { 1000 } else { 1 });
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }

        #[test]
        fn no_text_reads_as_more_than_the_cap(text in "[+-]?[0-9.]{0,50}[a-zA-Z]{0,2}-?[0-9]{0,12}") {
            prop_assert!(text.parse::<Quantity>().unwrap_or_default() <= Quantity::MAX);
        }
    }
}
