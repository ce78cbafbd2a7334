//! The resources that the simulation has, and the same again by flavor. Every amount is a whole number.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use serde_json::{Value, json};

use super::object::{list, whole};

pub const GPU: &str = "example.com/gpu";
/// The name under which the devices of the only DeviceClass are charged.
pub const DEVICES: &str = "accelerator.deviceclass.resource.k8s.io/devices";
pub const FLAVORS: [&str; 3] = ["new", "old", "spot"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub cpu: u32,
    pub gpu: u32,
    pub devices: u32,
    /// The CPUs and GPUs in each of `FLAVORS`. Only what a queue is charged has any.
    pub by_flavor: [[u32; 2]; 3],
}

impl Size {
    pub const NONE: Self = Self::all(0);
    pub const UNLIMITED: Self = Self::all(u32::MAX);

    const fn all(amount: u32) -> Self {
        Self {
            cpu: amount,
            gpu: amount,
            devices: amount,
            by_flavor: [[amount; 2]; 3],
        }
    }

    pub const fn new(cpu: u32, gpu: u32) -> Self {
        Self {
            cpu,
            gpu,
            ..Self::NONE
        }
    }

    /// Reads a resource list. What it does not name comes from `absent`.
    fn read(list: &Value, absent: Self) -> Self {
        Self {
            cpu: whole(&list["cpu"]).unwrap_or(absent.cpu),
            gpu: whole(&list[GPU]).unwrap_or(absent.gpu),
            devices: whole(&list[DEVICES]).unwrap_or(absent.devices),
            ..absent
        }
    }

    pub fn of(list: &Value) -> Self {
        Self::read(list, Self::NONE)
    }

    /// Reads a field of a Queue's spec or status, and that field of each of its flavors.
    pub fn of_queue(part: &Value, field: &str, absent: Self) -> Self {
        let mut size = Self::read(&part[field], absent);
        for flavor in list(&part["flavors"]) {
            let index = FLAVORS.iter().position(|name| flavor["name"] == *name);
            let amounts = Self::read(&flavor[field], absent);
            size.by_flavor[index.unwrap()] = [amounts.cpu, amounts.gpu];
        }
        size
    }

    /// What a queue is charged for it.
    pub fn in_flavor(mut self, flavor: Option<&str>) -> Self {
        if let Some(index) = FLAVORS.iter().position(|name| Some(*name) == flavor) {
            self.by_flavor[index] = [self.cpu, self.gpu];
        }
        self
    }

    pub fn in_each_flavor(self) -> Self {
        Self {
            by_flavor: [[self.cpu, self.gpu]; 3],
            ..self
        }
    }

    /// The sum over its flavors.
    pub fn in_all_flavors(self) -> Self {
        self.by_flavor
            .into_iter()
            .map(|[cpu, gpu]| Self::new(cpu, gpu))
            .sum()
    }

    /// Its CPUs and GPUs.
    pub fn list(self) -> Value {
        let mut list = json!({"cpu": self.cpu.to_string()});
        if self.gpu > 0 {
            list[GPU] = self.gpu.to_string().into();
        }
        list
    }

    fn amounts(self) -> [u32; 9] {
        let [[a, b], [c, d], [e, f]] = self.by_flavor;
        [self.cpu, self.gpu, self.devices, a, b, c, d, e, f]
    }

    fn zip(self, other: Self, combine: fn(u32, u32) -> u32) -> Self {
        let (mut amounts, others) = (self.amounts(), other.amounts());
        for index in 0..amounts.len() {
            amounts[index] = combine(amounts[index], others[index]);
        }
        let [cpu, gpu, devices, a, b, c, d, e, f] = amounts;
        Self {
            cpu,
            gpu,
            devices,
            by_flavor: [[a, b], [c, d], [e, f]],
        }
    }

    pub fn max(self, other: Self) -> Self {
        self.zip(other, u32::max)
    }

    pub fn min(self, other: Self) -> Self {
        self.zip(other, u32::min)
    }

    pub fn fits_in(self, room: Self) -> bool {
        self - room == Self::NONE
    }

    /// Whether this usage is within a limit in each resource that `asked` has.
    pub fn allows(self, asked: Self, limit: Self) -> bool {
        (self - limit).min(asked) == Self::NONE
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u32::saturating_add)
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u32::saturating_sub)
    }
}

impl Mul<u32> for Size {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        self.zip(Self::all(times), u32::saturating_mul)
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::NONE, Add::add)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} cpu", self.cpu)?;
        for (amount, name) in [(self.gpu, "gpu"), (self.devices, "devices")] {
            if amount > 0 {
                write!(out, " and {amount} {name}")?;
            }
        }
        for (name, [cpu, gpu]) in FLAVORS.iter().zip(self.by_flavor) {
            if cpu > 0 || gpu > 0 {
                write!(out, " ({} in {name})", Self::new(cpu, gpu))?;
            }
        }
        Ok(())
    }
}
