//! Devices that pods claim through dynamic resource allocation.

mod attributes;
mod catalog;
mod claim;
mod pod_devices;
mod selector;
mod slice;

pub use attributes::{AttributeValue, Attributes};
pub use catalog::DeviceCatalog;
pub use claim::{
    Allocation, ClaimSpec, ClaimTemplate, DeviceChoice, DeviceClass, DeviceRequest, DeviceSelector,
    MAX_DEVICES_IN_CLAIM, ResourceClaim, class_resource, is_class_resource,
};
pub use pod_devices::{ClaimSource, PodClaim, PodDevices};
pub use selector::{Selector, SelectorError};
pub use slice::{Device, DeviceId, DeviceSet, Reach, ResourceSlice};
