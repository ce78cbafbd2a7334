//! A selector that is ready to be tried on the devices of a slice.

use super::device::{Device, Read};
use super::error::SelectorError;
use super::evaluate::evaluate;
use super::parse::{Parsed, parse};
use super::value::Budget;
use crate::devices::attributes::Attributes;

/// The steps that one slice may take. A step is about one operator, and a usual selector takes 20 to 200.
const STEPS_FOR_A_SLICE: usize = 2_000;
const STEPS_FOR_EACH_DEVICE: usize = 250;
/// How many evaluated devices of a slice each later device is compared with.
const REMEMBERED: usize = 8;

#[derive(Debug)]
pub struct Selector(Parsed);

impl Selector {
    pub fn compile(expression: &str) -> Result<Self, SelectorError> {
        parse(expression).map(Self)
    }

    /// One answer for each of a slice's devices.
    pub fn matches(
        &self,
        driver: &str,
        devices: &[&Attributes],
    ) -> Vec<Result<bool, SelectorError>> {
        let mut budget = Budget::new(STEPS_FOR_A_SLICE + STEPS_FOR_EACH_DEVICE * devices.len());
        let mut evaluated: Vec<(&Attributes, Vec<Read>, Result<bool, SelectorError>)> = Vec::new();
        let answer = |&attributes| {
            // An evaluation depends only on what it read, so a device that agrees in all of that has the same answer.
            let same = evaluated.iter().find(|(other, reads, _)| {
                reads
                    .iter()
                    .all(|read| read.is_same(driver, attributes, other))
            });
            if let Some((_, _, answer)) = same {
                return answer.clone();
            }
            let mut device = Device::new(driver, attributes);
            let answer = evaluate(&self.0, &mut device, &mut budget);
            if evaluated.len() < REMEMBERED {
                evaluated.push((attributes, device.reads, answer.clone()));
            }
            answer
        };
        devices.iter().map(answer).collect()
    }
}
