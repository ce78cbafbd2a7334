//! Spark's and Hadoop's conf directories on the user's disk, found by the variables that Spark reads.

use std::path::{Path, PathBuf};

use muster_dialects::spark::{Files, is_left_out};

use crate::app::cli::{files, output};
use crate::app::manifest::LoadError;

fn folder(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(Into::into)
}

fn spark_folder() -> Option<PathBuf> {
    folder("SPARK_CONF_DIR").or_else(|| Some(folder("SPARK_HOME")?.join("conf")))
}

pub fn defaults_file() -> Option<String> {
    let path = spark_folder()?.join("spark-defaults.conf");
    path.exists().then(|| path.display().to_string())
}

fn read(folder: Option<PathBuf>, is_wanted: impl Fn(&str) -> bool) -> Result<Files, LoadError> {
    let Some(folder) = folder.filter(|folder| folder.is_dir()) else {
        return Ok(Files::new());
    };
    let unreadable = |cause| LoadError::Unreadable {
        name: folder.display().to_string(),
        cause,
    };
    let mut found = Files::new();
    for entry in std::fs::read_dir(&folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (path, name) = (
            entry.path(),
            entry.file_name().to_string_lossy().into_owned(),
        );
        if Path::is_file(&path) && is_wanted(&name) {
            match files::load(&path) {
                Ok((_, text)) => drop(found.insert(name, text)),
                Err(cause) => output::warn(format!("it is not passed to the driver: {cause}")),
            }
        }
    }
    Ok(found)
}

/// The files that Spark passes to the driver, such as `log4j2.properties`.
pub fn spark_files() -> Result<Files, LoadError> {
    read(spark_folder(), |name| !is_left_out(name))
}

pub fn hadoop_files() -> Result<Files, LoadError> {
    read(folder("HADOOP_CONF_DIR"), |_| true)
}
