//! Limits on the size of a wrapper, which bound the time and memory that one tenant can cost the controller.

use std::collections::BTreeSet;

use super::ItemError;

pub const MAX_PODS: u32 = 20_000;
pub const MAX_GROUPS: usize = 64;
const MAX_RESOURCE_NAMES: usize = 64;

pub fn check_group_count(count: usize) -> Result<(), ItemError> {
    if count > MAX_GROUPS {
        Err(ItemError::TooManyGroups { limit: MAX_GROUPS })
    } else {
        Ok(())
    }
}

/// Call this before summing requests: the cost of a sum grows with the square of the number of names.
pub fn check_resource_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), ItemError> {
    match BTreeSet::from_iter(names).len() {
        ..=MAX_RESOURCE_NAMES => Ok(()),
        count => Err(ItemError::TooManyResources {
            count,
            limit: MAX_RESOURCE_NAMES,
        }),
    }
}
