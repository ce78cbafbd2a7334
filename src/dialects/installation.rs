//! What a cluster needs before a dialect can be served: its CRD, and its rules in the admission policy.

use serde_json::Value;

use crate::delegated_rights::DelegatedRights;

pub trait Installation {
    /// The dialect's name in `--disable`. `None` for Muster's own API, which is always served. The kinds of one operator
    /// share a name, since that operator runs for all of them or for none.
    fn disable_name(&self) -> Option<&'static str>;

    /// The dialect's CustomResourceDefinition.
    fn definition(&self) -> Value;

    /// What Muster does for an object with its own rights. The admission policy demands the same of the submitter.
    fn delegated_rights(&self) -> DelegatedRights;

    /// A CEL condition on `oldObject` and `object` under which the admission policy lets an update through unchecked.
    /// Updates that change only `DelegatedRights::unchecked_fields` are let through in any case.
    fn unchecked_update(&self) -> Option<&'static str> {
        None
    }

    /// Further CEL conditions for the creates and updates that the policy checks, each with its refusal message.
    fn requirements(&self) -> Vec<(String, &'static str)> {
        Vec::new()
    }

    /// Whether the CRD has the same name as another dialect's, so that only one of the two can be installed.
    fn is_alternative(&self) -> bool {
        false
    }

    /// The JSON pointer to the record's field in the CRD's schema. The dialect is served only while the CRD has it,
    /// since the API server would otherwise prune the record.
    fn record_schema(&self) -> &'static str {
        "/properties/status/properties/wrapper"
    }
}
