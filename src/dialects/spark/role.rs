//! The two roles of a Spark pod, and the labels that tell them apart.

use std::fmt;

use muster_api::Labels;

pub const APP_ID_LABEL: &str = "spark-app-selector";
pub const ROLE_LABEL: &str = "spark-role";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Driver,
    Executor,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Driver {
            "driver"
        } else {
            "executor"
        })
    }
}

impl Role {
    /// `spark.kubernetes.<role>.<rest>`
    pub fn key(self, rest: &str) -> String {
        format!("spark.kubernetes.{self}.{rest}")
    }

    /// The labels that all pods of this role have, and no others.
    pub fn selector(self, app_id: &str) -> Labels {
        [
            (APP_ID_LABEL.to_owned(), app_id.to_owned()),
            (ROLE_LABEL.to_owned(), self.to_string()),
        ]
        .into()
    }

    /// The first executor stands for all. The driver has no number.
    pub(super) fn executor_id(self) -> &'static str {
        if self == Self::Driver { "" } else { "1" }
    }
}
