//! Amounts of several resources at once.

use std::collections::BTreeMap;
use std::fmt;

use smol_str::SmolStr;

use super::Quantity;

/// The resource of which every pod takes one.
pub const PODS: &str = "pods";

/// Resources as manifests state them. A zero is not the same as an absent name: `max: {cpu: 0}` allows nothing.
pub type ResourceList = BTreeMap<String, Quantity>;

/// Whether a resource comes from a device plugin or an administrator, such as `nvidia.com/gpu`.
pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

/// A vector for arithmetic. It is sorted by name and holds no zero, so equal amounts compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Vec<(SmolStr, Quantity)>);

impl Resources {
    pub const NONE: Self = Self(Vec::new());

    pub fn get(&self, name: &str) -> Quantity {
        // There are few names, and most differ in length, so this is quicker than a binary search.
        self.0
            .iter()
            .find(|(known, _)| known == name)
            .map_or(Quantity::ZERO, |(_, amount)| *amount)
    }

    pub fn set(&mut self, name: &str, amount: Quantity) {
        match (self.find(name), amount.is_zero()) {
            (Ok(index), true) => drop(self.0.remove(index)),
            (Ok(index), false) => self.0[index].1 = amount,
            (Err(index), false) => {
                // Many are kept, and most hold fewer than a Vec would make room for.
                self.0.reserve_exact(1);
                self.0.insert(index, (name.into(), amount));
            }
            (Err(_), true) => {}
        }
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.0
            .binary_search_by(|(known, _)| known.as_str().cmp(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, amount) in other.iter() {
            match self.0.iter_mut().find(|(known, _)| known == name) {
                Some((_, own)) => *own = operation(*own, amount),
                None => self.set(name, operation(Quantity::ZERO, amount)),
            }
        }
        self.0.retain(|(_, amount)| !amount.is_zero());
    }

    /// The same names with other amounts. They stay sorted, so this is quicker than collecting them.
    fn map(&self, change: impl Fn(&str, Quantity) -> Quantity) -> Self {
        let changed = self
            .0
            .iter()
            .map(|(name, amount)| (name.clone(), change(name, *amount)));
        let mut amounts = Vec::from_iter(changed);
        amounts.retain(|(_, amount)| !amount.is_zero());
        Self(amounts)
    }

    pub fn add(&mut self, other: &Self) {
        if self.is_empty() {
            self.clone_from(other)
        } else {
            self.combine(other, Quantity::plus)
        }
    }

    /// Subtracts, stopping at zero.
    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, Quantity::minus);
    }

    /// Takes the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    pub fn times(&self, count: u32) -> Self {
        self.map(|_, amount| amount.times(count))
    }

    /// For shares and averages, which need not be exact.
    pub fn scaled(&self, factor: f64) -> Self {
        self.map(|_, amount| Quantity::from_milli((amount.milli() as f64 * factor).round() as u128))
    }

    /// The largest fraction that this is of any resource of `whole`.
    pub fn fraction_of(&self, whole: &Self) -> f64 {
        self.iter()
            .map(|(name, amount)| {
                amount.milli() as f64 / whole.get(name).max(amount).milli() as f64
            })
            .fold(0.0, f64::max)
    }

    /// What this has beyond `other`.
    pub fn beyond(&self, other: &Self) -> Self {
        if other.covers(self) {
            Self::NONE
        } else {
            self.map(|name, amount| amount.minus(other.get(name)))
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(name, amount)| self.get(name) >= amount)
    }

    pub fn without(&self, name: &str) -> Self {
        self.iter().filter(|(known, _)| *known != name).collect()
    }

    /// Capped as reading caps it, so that a stored status reads back as it was written.
    pub fn to_list(&self) -> ResourceList {
        self.iter()
            .map(|(name, amount)| (name.to_owned(), amount.min(Quantity::MAX)))
            .collect()
    }
}

/// Amounts of the same name add up.
impl<S: AsRef<str>> FromIterator<(S, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (S, Quantity)>>(amounts: I) -> Self {
        let mut sum = Self::default();
        for (name, amount) in amounts {
            sum.set(name.as_ref(), sum.get(name.as_ref()).plus(amount));
        }
        sum.0.shrink_to_fit();
        sum
    }
}

impl std::iter::Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::NONE, |mut sum, part| {
            if sum.is_empty() {
                return part;
            }
            sum.add(&part);
            sum
        })
    }
}

impl From<&ResourceList> for Resources {
    fn from(list: &ResourceList) -> Self {
        list.iter().map(|(name, amount)| (name, *amount)).collect()
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return out.write_str("nothing");
        }
        let parts: Vec<_> = self
            .iter()
            .map(|(name, amount)| format!("{name} {amount}"))
            .collect();
        out.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn vectors() -> impl Strategy<Value = Resources> {
        prop::collection::vec(("[a-d]", (0u128..4).prop_map(Quantity::from_milli)), 0..6)
            .prop_map(Resources::from_iter)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn what_is_added_and_taken_back_leaves_no_trace(start in vectors(), other in vectors()) {
            let mut sum = start.clone();
            sum.add(&other);
            prop_assert!(sum.covers(&other));
            sum.subtract(&other);
            prop_assert_eq!(sum, start);
        }

        #[test]
        fn raising_adds_exactly_what_is_beyond(start in vectors(), other in vectors()) {
            let (mut raised, mut sum) = (start.clone(), start.clone());
            raised.raise_to(&other);
            sum.add(&other.beyond(&start));
            prop_assert_eq!(raised, sum);
        }
    }
}
