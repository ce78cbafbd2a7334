//! Label selectors, taints and tolerations, with Kubernetes' rules for matching them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::is_default;
use crate::error::ParseError;

pub type Labels = BTreeMap<String, String>;

/// Whether `labels` include all of `wanted`, as a node selector requires.
#[inline]
pub fn has_labels(labels: &Labels, wanted: &Labels) -> bool {
    wanted
        .iter()
        .all(|(key, value)| labels.get(key) == Some(value))
}

/// Labels that are kept by the ten thousand. A map takes 500 bytes however few it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PackedLabels(Box<[(SmolStr, SmolStr)]>);

impl From<Labels> for PackedLabels {
    fn from(labels: Labels) -> Self {
        Self(
            labels
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

pub trait Labelled {
    fn label(&self, key: &str) -> Option<&str>;
}

impl Labelled for Labels {
    fn label(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }
}

impl Labelled for PackedLabels {
    fn label(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(known, _)| known == key)
            .map(|(_, value)| value.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must all be present, each with the given value.
    pub match_labels: Labels,
    /// Tests of labels that must all pass.
    pub match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Expression {
    /// The name of the label to test.
    pub key: String,
    /// How to test the label.
    pub operator: Operator,
    /// The values for In and NotIn, or the one whole number for Gt and Lt.
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl LabelSelector {
    pub fn of_label(key: &str, value: &str) -> Self {
        Self {
            match_labels: [(key.to_owned(), value.to_owned())].into(),
            ..Self::default()
        }
    }

    pub fn matches(&self, labels: &impl Labelled) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| labels.label(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|expression| expression.matches(labels))
    }
}

/// As `kubectl get -l` takes it.
impl FromStr for LabelSelector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        Ok(Self {
            match_expressions: terms.map(Expression::parse).collect::<Result<_, _>>()?,
            ..Self::default()
        })
    }
}

impl Expression {
    fn parse(term: &str) -> Result<Self, ParseError> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let (negated, rest) = term
            .trim()
            .strip_prefix('!')
            .map_or((false, term.trim()), |rest| (true, rest.trim()));
        let (key, test) = rest.split_at(rest.find(|c| !is_plain(c)).unwrap_or(rest.len()));
        let test = test.trim();
        let set = |word| {
            test.strip_prefix(word)?
                .trim()
                .strip_prefix('(')?
                .strip_suffix(')')
        };
        let (operator, values) = match test {
            "" => (
                if negated {
                    Operator::DoesNotExist
                } else {
                    Operator::Exists
                },
                None,
            ),
            _ if let Some(values) = test.strip_prefix("!=").or(set("notin")) => {
                (Operator::NotIn, Some(values))
            }
            _ => (
                Operator::In,
                test.strip_prefix("==")
                    .or(test.strip_prefix('='))
                    .or(set("in")),
            ),
        };
        let values: Vec<_> = values
            .iter()
            .flat_map(|values| values.split(','))
            .map(|v| v.trim().to_owned())
            .collect();
        let has_test = test.is_empty() || (!negated && !values.is_empty());
        if key.is_empty() || !has_test || !values.iter().all(|value| value.chars().all(is_plain)) {
            return Err(ParseError::SelectorTerm(term.into()));
        }
        Ok(Self {
            key: key.into(),
            operator,
            values,
        })
    }

    pub fn matches(&self, labels: &impl Labelled) -> bool {
        self.accepts(labels.label(&self.key))
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.iter().any(|known| known == value));
        let order = || {
            Some(
                value?
                    .parse::<i64>()
                    .ok()?
                    .cmp(&self.values.first()?.parse().ok()?),
            )
        };
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub struct Taint {
    /// The taint's key.
    pub key: String,
    /// The taint's value.
    #[serde(default)]
    pub value: String,
    /// What the taint does to pods that do not tolerate it.
    pub effect: Effect,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    /// The key of the taints to tolerate. An empty key with the operator Exists matches every key.
    #[serde(skip_serializing_if = "is_default")]
    pub key: String,
    /// Equal tolerates a taint that has the given `value`. Exists tolerates a taint with any value. Default: Equal.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["", "Equal", "Exists"]))]
    pub operator: String,
    /// The value that the taint must have if the operator is Equal.
    #[serde(skip_serializing_if = "is_default")]
    pub value: String,
    /// The effect of the taints to tolerate. An empty effect matches every effect.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["", "NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
    /// For the effect NoExecute, how many seconds a pod may stay on its node after the taint appears.
    #[serde(skip_serializing_if = "is_default")]
    pub toleration_seconds: Option<i64>,
}

impl Effect {
    fn name(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect.name())
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(
            out,
            "{}{equals}{}:{}",
            self.key,
            self.value,
            self.effect.name()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn every_operator_matches_as_in_kubernetes() {
        let labels: Labels = yaml("{zone: a, cores: '16'}");
        let matches = |expression| yaml::<Expression>(expression).matches(&labels);
        assert!(matches("{key: zone, operator: In, values: [a, b]}"));
        assert!(matches("{key: absent, operator: NotIn, values: [a]}"));
        assert!(matches("{key: cores, operator: Gt, values: ['9']}"));
        assert!(matches("{key: absent, operator: DoesNotExist}"));
        assert!(!matches("{key: absent, operator: Exists}"));
        assert!(!matches("{key: zone, operator: Lt, values: ['9']}"));
    }

    #[test]
    fn a_selector_is_read_as_kubectl_takes_it() {
        let labels: Labels = yaml("{zone: a, example.com/team: ml}");
        let matches = |text: &str| {
            text.parse::<LabelSelector>()
                .map(|selector| selector.matches(&labels))
        };
        for text in [
            "zone",
            "!rack",
            "zone=a,example.com/team == ml",
            "zone != b",
            "zone in (b, a),rack notin (1)",
        ] {
            assert_eq!(matches(text), Ok(true), "{text}");
        }
        for text in ["!zone", "zone=", "zone=a,rack", "zone notin (a,b)"] {
            assert_eq!(matches(text), Ok(false), "{text}");
        }
        for text in [
            "",
            "zone=a,",
            "zone in (a",
            "!zone=a",
            "zone a",
            "=a",
            "zone=a b",
        ] {
            assert!(matches(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_toleration_compares_key_value_and_effect() {
        let taint: Taint = yaml("{key: gpu, value: a100, effect: NoSchedule}");
        let tolerates = |toleration| yaml::<Toleration>(toleration).tolerates(&taint);
        assert!(tolerates("{operator: Exists}") && tolerates("{key: gpu, value: a100}"));
        assert!(
            !tolerates("{key: gpu}")
                && !tolerates("{key: gpu, operator: Exists, effect: NoExecute}")
        );
    }
}
