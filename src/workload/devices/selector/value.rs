//! The values of an evaluation, and the steps that it may still take.

use std::rc::Rc;

use cel::Value;

use super::error::{SelectorError, invalid, unsupported};

pub type Outcome = Result<Val, SelectorError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Attributes,
    Capacity,
}

#[derive(Clone, Debug)]
pub enum Val {
    /// A number, a string, bytes, a bool, null, or a version (which is opaque).
    Scalar(Value),
    /// In thousandths.
    Quantity(i128),
    Optional(Option<Rc<Val>>),
    List(Rc<[Val]>),
    Map(Rc<[(Val, Val)]>),
    /// The variable `device`. It and the next two are looked into only as far as the expression asks.
    Device,
    /// `device.attributes` or `device.capacity`.
    Domains(Section),
    Domain(Section, std::sync::Arc<String>),
}

impl Val {
    pub fn of(scalar: impl Into<Value>) -> Self {
        Self::Scalar(scalar.into())
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub fn as_bool(&self) -> Result<bool, SelectorError> {
        match self {
            Self::Scalar(Value::Bool(it)) => Ok(*it),
            other => Err(invalid(format!(
                "expected a bool, and got {}",
                other.type_name()
            ))),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Scalar(Value::Bool(_)) => "a bool",
            Self::Scalar(Value::Int(_)) => "an int",
            Self::Scalar(Value::UInt(_)) => "a uint",
            Self::Scalar(Value::Float(_)) => "a double",
            Self::Scalar(Value::String(_)) => "a string",
            Self::Scalar(Value::Bytes(_)) => "bytes",
            Self::Scalar(Value::Opaque(_)) => "a version",
            Self::Scalar(_) => "null",
            Self::Quantity(_) => "a quantity",
            Self::Optional(_) => "an optional",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Domains(_) | Self::Domain(..) => "a map",
            Self::Device => "a device",
        }
    }

    /// The steps that it takes to go through the value. Each value is charged its size when it is made, which bounds
    /// both memory and the depth of this recursion.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Scalar(Value::String(it)) => it.len() / 32,
            Self::Scalar(Value::Bytes(it)) => it.len() / 32,
            Self::Optional(Some(it)) => it.size(),
            Self::List(all) => all.iter().map(Self::size).sum(),
            Self::Map(all) => all
                .iter()
                .map(|(key, value)| key.size() + value.size())
                .sum(),
            _ => 0,
        }
    }

    /// Equality of elements and keys, for which values of different types are only unequal.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => a == b,
            (Self::Quantity(a), Self::Quantity(b)) => a == b,
            (Self::Optional(None), Self::Optional(None)) | (Self::Device, Self::Device) => true,
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => a.equals(b),
            (Self::List(a), Self::List(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.equals(b))
            }
            (Self::Map(a), Self::Map(b)) => {
                a.len() == b.len()
                    && a.iter()
                        .all(|(key, a)| entry(b, key).is_some_and(|b| a.equals(b)))
            }
            _ => false,
        }
    }
}

pub fn entry<'a>(map: &'a [(Val, Val)], key: &Val) -> Option<&'a Val> {
    map.iter()
        .find(|(it, _)| it.equals(key))
        .map(|(_, value)| value)
}

pub struct Budget(usize);

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self(steps)
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), SelectorError> {
        let left = self.0.checked_sub(steps);
        self.0 = left.unwrap_or(0);
        match left {
            Some(_) => Ok(()),
            None => Err(unsupported("the expression costs more than Muster allows")),
        }
    }
}
