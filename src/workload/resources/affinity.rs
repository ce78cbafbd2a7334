//! A pod's node affinity, pod affinity and topology spread constraints, as its spec states them.

use muster_api::{Expression, LabelSelector, Labels, Operator};
use serde::{Deserialize, Serialize};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeTerms>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<WeightedNodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerms {
    pub node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct WeightedNodeTerm {
    pub weight: i32,
    pub preference: NodeTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

impl NodeTerms {
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        let mut terms = self.node_selector_terms.iter();
        terms.any(|term| term.matches(name, labels))
    }

    /// Whether a node that does not exist yet could match, if it has these labels and perhaps others.
    pub fn may_match(&self, labels: &Labels) -> bool {
        self.node_selector_terms.iter().any(|term| {
            let mut tests = term.match_expressions.iter();
            term.match_fields.is_empty()
                && tests.all(|test| match labels.get(&test.key) {
                    None => test.key != HOSTNAME,
                    Some(value) => test.accepts(Some(value)),
                })
        })
    }

    /// The one value of the hostname label that a node must have, as for a local volume.
    pub fn only_host(&self) -> Option<&str> {
        let [term] = &self.node_selector_terms[..] else {
            return None;
        };
        term.match_expressions
            .iter()
            .find_map(|test| match &test.values[..] {
                [host] if test.key == HOSTNAME && test.operator == Operator::In => {
                    Some(host.as_str())
                }
                _ => None,
            })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let terms = self.node_selector_terms.iter();
        terms
            .flat_map(|term| &term.match_expressions)
            .map(|test| test.key.as_str())
    }
}

impl NodeTerm {
    /// The term that wants one of the given values for each label.
    pub fn of_values(labels: impl IntoIterator<Item = (String, Vec<String>)>) -> Self {
        let test = |(key, values)| Expression {
            key,
            operator: Operator::In,
            values,
        };
        Self {
            match_expressions: labels.into_iter().map(test).collect(),
            match_fields: Vec::new(),
        }
    }

    /// An empty term matches no node. The only field that a term can name is the node's name.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self
                .match_expressions
                .iter()
                .all(|expression| expression.matches(labels))
            && self
                .match_fields
                .iter()
                .all(|expression| expression.accepts(Some(name)))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Vec<PodAffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub(super) preferred: Vec<WeightedPodTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WeightedPodTerm {
    pub pod_affinity_term: PodAffinityTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm {
    pub topology_key: String,
    pub label_selector: Option<LabelSelector>,
    pub match_label_keys: Vec<String>,
    pub mismatch_label_keys: Vec<String>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: i32,
    pub topology_key: String,
    when_unsatisfiable: String,
    pub label_selector: Option<LabelSelector>,
    pub match_label_keys: Vec<String>,
    pub min_domains: Option<i32>,
    node_affinity_policy: String,
    node_taints_policy: String,
}

impl SpreadConstraint {
    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable == "DoNotSchedule"
    }

    /// Whether only the nodes that the pod selects count as domains.
    pub fn honours_node_affinity(&self) -> bool {
        self.node_affinity_policy != "Ignore"
    }

    /// Whether only the nodes whose taints the pod tolerates count as domains.
    pub fn honours_taints(&self) -> bool {
        self.node_taints_policy == "Honor"
    }
}
