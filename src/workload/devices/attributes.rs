//! What a ResourceSlice says about one device, as far as selectors and `matchAttribute` can see it.

use std::collections::BTreeMap;

use muster_api::Quantity;
use serde::Deserialize;
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "WrittenValue")]
pub enum AttributeValue {
    Int(i64),
    Bool(bool),
    String(SmolStr),
    /// As it was written, which is how `matchAttribute` compares versions.
    Version(SmolStr),
    /// A type that Muster does not know, such as a list.
    Unknown,
}

#[derive(Deserialize)]
struct WrittenValue {
    int: Option<i64>,
    bool: Option<bool>,
    string: Option<SmolStr>,
    version: Option<SmolStr>,
}

impl From<WrittenValue> for AttributeValue {
    fn from(written: WrittenValue) -> Self {
        (written.int.map(Self::Int))
            .or(written.bool.map(Self::Bool))
            .or(written.string.map(Self::String))
            .or(written.version.map(Self::Version))
            .unwrap_or(Self::Unknown)
    }
}

/// Values by their names as written, with or without a domain. A device has at most 32.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entries<T>(Box<[(SmolStr, T)]>);

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<T> Entries<T> {
    /// Each entry's domain, name and value.
    pub fn iter<'a>(&'a self, driver: &'a str) -> impl Iterator<Item = (&'a str, &'a str, &'a T)> {
        self.0.iter().map(move |(written, value)| {
            let (domain, name) = split(driver, written);
            (domain, name, value)
        })
    }

    pub fn get(&self, driver: &str, domain: &str, name: &str) -> Option<&T> {
        let mut entries = self.0.iter();
        let found = entries.find(|(written, _)| {
            written.ends_with(name) && split(driver, written) == (domain, name)
        });
        found.map(|(_, value)| value)
    }
}

fn split<'a>(driver: &'a str, qualified_name: &'a str) -> (&'a str, &'a str) {
    qualified_name
        .split_once('/')
        .unwrap_or((driver, qualified_name))
}

/// Read from one entry of a ResourceSlice's `spec.devices`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WrittenDevice")]
pub struct Attributes {
    pub(super) attributes: Entries<AttributeValue>,
    pub(super) capacity: Entries<Quantity>,
    pub(super) allow_multiple_allocations: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenDevice {
    attributes: Option<BTreeMap<SmolStr, AttributeValue>>,
    capacity: Option<BTreeMap<SmolStr, WrittenCapacity>>,
    allow_multiple_allocations: Option<bool>,
}

#[derive(Deserialize)]
struct WrittenCapacity {
    value: Quantity,
}

impl From<WrittenDevice> for Attributes {
    fn from(written: WrittenDevice) -> Self {
        let capacity = written.capacity.unwrap_or_default().into_iter();
        Self {
            attributes: Entries(written.attributes.unwrap_or_default().into_iter().collect()),
            capacity: Entries(capacity.map(|(name, it)| (name, it.value)).collect()),
            allow_multiple_allocations: written.allow_multiple_allocations.unwrap_or_default(),
        }
    }
}

impl Attributes {
    /// A name without a domain belongs to the driver's domain, both here and in the slice.
    pub fn get(&self, driver: &str, qualified_name: &str) -> Option<&AttributeValue> {
        let (domain, name) = split(driver, qualified_name);
        self.attributes.get(driver, domain, name)
    }

    pub fn allows_multiple_allocations(&self) -> bool {
        self.allow_multiple_allocations
    }
}
