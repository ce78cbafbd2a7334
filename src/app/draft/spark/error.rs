//! Why spark-submit's command line cannot be served.

use crate::app::manifest::{LoadError, ManifestError};

#[derive(Debug, thiserror::Error)]
pub enum SparkFlagError {
    #[error("name the application after the flags, such as job.py or local:///opt/app.py")]
    NoApplication,
    #[error("give Spark's image with --conf spark.kubernetes.container.image=IMAGE")]
    NoImage,
    #[error("--{flag} cannot work here: {advice}")]
    Unsupported {
        flag: &'static str,
        advice: &'static str,
    },
    #[error("--deploy-mode: the driver runs in the cluster, so only cluster can work")]
    DeployMode,
    #[error("--master: only {0} can work; or leave it out")]
    Master(&'static str),
    #[error("{file}:{line}: a bad \\u escape; write a backslash as two")]
    BadEscape { file: String, line: usize },
    #[error("{0} holds no pod template")]
    NoPodTemplate(String),
    #[error("{0}")]
    Setting(String),
    #[error(
        "Muster queues nothing in the namespace {0}; choose another with --conf spark.kubernetes.namespace=NAME"
    )]
    ExemptNamespace(String),
    #[error(transparent)]
    File(#[from] LoadError),
    #[error(transparent)]
    PodTemplate(#[from] ManifestError),

    // Shipped files.
    #[error("{0} is not on your disk; for a file in the image, write local:// before its path")]
    NoSuchFile(String),
    #[error("{0} is a folder; ship a zip file of it")]
    Folder(String),
    #[error(
        "with {0}, the files to ship are more than the limit of 1 MiB in all; put large files in the image and write \
         local:// before their paths, or upload them and give URLs such as s3a://"
    )]
    TooLarge(String),
    #[error("two different files to ship are called {0}, but Spark puts them in one folder")]
    SameName(String),
}
