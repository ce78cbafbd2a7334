//! The two resources that the simulation has. Every amount is a whole number.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use serde_json::{Value, json};

use super::object::whole;

pub const GPU: &str = "example.com/gpu";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub cpu: u32,
    pub gpu: u32,
}

impl Size {
    pub const NONE: Self = Self { cpu: 0, gpu: 0 };
    pub const UNLIMITED: Self = Self {
        cpu: u32::MAX,
        gpu: u32::MAX,
    };

    /// Reads a resource list. What it does not name comes from `absent`.
    pub fn read(list: &Value, absent: Self) -> Self {
        Self {
            cpu: whole(&list["cpu"]).unwrap_or(absent.cpu),
            gpu: whole(&list[GPU]).unwrap_or(absent.gpu),
        }
    }

    pub fn of(list: &Value) -> Self {
        Self::read(list, Self::NONE)
    }

    pub fn list(self) -> Value {
        let mut list = json!({"cpu": self.cpu.to_string()});
        if self.gpu > 0 {
            list[GPU] = self.gpu.to_string().into();
        }
        list
    }

    fn zip(self, other: Self, combine: fn(u32, u32) -> u32) -> Self {
        Self {
            cpu: combine(self.cpu, other.cpu),
            gpu: combine(self.gpu, other.gpu),
        }
    }

    pub fn max(self, other: Self) -> Self {
        self.zip(other, u32::max)
    }

    pub fn min(self, other: Self) -> Self {
        self.zip(other, u32::min)
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.cpu <= room.cpu && self.gpu <= room.gpu
    }

    /// Whether this usage is within a limit in each resource that `asked` has.
    pub fn allows(self, asked: Self, limit: Self) -> bool {
        (asked.cpu == 0 || self.cpu <= limit.cpu) && (asked.gpu == 0 || self.gpu <= limit.gpu)
    }

    pub fn times_in(self, room: Self) -> u32 {
        let times = room.zip(self, |room, size| {
            room.checked_div(size).unwrap_or(u32::MAX)
        });
        times.cpu.min(times.gpu)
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
        Self {
            cpu: self.cpu * times,
            gpu: self.gpu * times,
        }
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
        if self.gpu > 0 {
            write!(out, " and {} gpu", self.gpu)
        } else {
            Ok(())
        }
    }
}
