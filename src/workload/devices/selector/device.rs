//! The variable `device`, which notes each part of it that an evaluation reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use cel::Value;
use muster_api::Quantity;

use super::error::{SelectorError, invalid, unsupported};
use super::functions;
use super::value::{Budget, Outcome, Section, Val};
use crate::devices::attributes::{AttributeValue, Attributes};

const STEPS_FOR_A_READ: usize = 4;

pub enum Read {
    Entry(Section, Arc<String>, String),
    AllowMultipleAllocations,
    Everything,
}

impl Read {
    pub fn is_same(&self, driver: &str, a: &Attributes, b: &Attributes) -> bool {
        match self {
            Self::Entry(Section::Attributes, domain, name) => {
                a.attributes.get(driver, domain, name) == b.attributes.get(driver, domain, name)
            }
            Self::Entry(Section::Capacity, domain, name) => {
                a.capacity.get(driver, domain, name) == b.capacity.get(driver, domain, name)
            }
            Self::AllowMultipleAllocations => {
                a.allow_multiple_allocations == b.allow_multiple_allocations
            }
            Self::Everything => a == b,
        }
    }
}

pub struct Device<'a> {
    driver: &'a str,
    all: &'a Attributes,
    pub reads: Vec<Read>,
}

impl<'a> Device<'a> {
    pub fn new(driver: &'a str, all: &'a Attributes) -> Self {
        Self {
            driver,
            all,
            reads: Vec::new(),
        }
    }

    pub fn field(&mut self, name: &str) -> Outcome {
        match name {
            "driver" => Ok(Val::of(self.driver)),
            "attributes" => Ok(Val::Domains(Section::Attributes)),
            "capacity" => Ok(Val::Domains(Section::Capacity)),
            "allowMultipleAllocations" => {
                self.reads.push(Read::AllowMultipleAllocations);
                Ok(Val::of(self.all.allow_multiple_allocations))
            }
            _ => Err(invalid(format!("a device has no field {name}"))),
        }
    }

    pub fn entry(
        &mut self,
        section: Section,
        domain: &Arc<String>,
        name: &str,
        budget: &mut Budget,
    ) -> Result<Option<Val>, SelectorError> {
        budget.spend(STEPS_FOR_A_READ)?;
        self.reads
            .push(Read::Entry(section, domain.clone(), name.to_owned()));
        match section {
            Section::Attributes => {
                let found = self.all.attributes.get(self.driver, domain, name);
                found.map(|it| attribute(it, budget)).transpose()
            }
            Section::Capacity => Ok(self
                .all
                .capacity
                .get(self.driver, domain, name)
                .map(quantity)),
        }
    }

    /// Makes a plain map of a part of the device, for an expression that does more than look up a key.
    pub fn spell_out(&mut self, value: Val, budget: &mut Budget) -> Outcome {
        let (section, only) = match &value {
            Val::Domains(section) => (*section, None),
            Val::Domain(section, domain) => (*section, Some(domain.as_str())),
            _ => return Ok(value),
        };
        self.reads.push(Read::Everything);
        let mut domains = BTreeMap::<&str, Vec<(Val, Val)>>::new();
        let is_wanted = |domain| only.is_none_or(|only| only == domain);
        match section {
            Section::Attributes => {
                for (domain, name, value) in self
                    .all
                    .attributes
                    .iter(self.driver)
                    .filter(|it| is_wanted(it.0))
                {
                    domains
                        .entry(domain)
                        .or_default()
                        .push((Val::of(name), attribute(value, budget)?));
                }
            }
            Section::Capacity => {
                for (domain, name, value) in self
                    .all
                    .capacity
                    .iter(self.driver)
                    .filter(|it| is_wanted(it.0))
                {
                    domains
                        .entry(domain)
                        .or_default()
                        .push((Val::of(name), quantity(value)));
                }
            }
        }
        let map = Val::Map(match only {
            Some(domain) => domains.remove(domain).unwrap_or_default().into(),
            None => domains
                .into_iter()
                .map(|(domain, all)| (Val::of(domain), Val::Map(all.into())))
                .collect(),
        });
        budget.spend(STEPS_FOR_A_READ + map.size())?;
        Ok(map)
    }
}

fn attribute(value: &AttributeValue, budget: &mut Budget) -> Outcome {
    match value {
        AttributeValue::Int(it) => Ok(Val::Scalar(Value::Int(*it))),
        AttributeValue::Bool(it) => Ok(Val::of(*it)),
        AttributeValue::String(it) => Ok(Val::of(it.as_str())),
        AttributeValue::Version(it) => {
            functions::call("semver", false, &[Val::of(it.as_str())], budget)
        }
        AttributeValue::Unknown => Err(unsupported(
            "an attribute has a type that Muster does not know",
        )),
    }
}

fn quantity(value: &Quantity) -> Val {
    Val::Quantity(value.milli().cast_signed())
}
