//! Which of `jars`, `pyFiles` and `sparkRFiles` holds the program, and which files go with it.

use super::wire::Spec;
use crate::spark::{Language, Program};

const RUNNERS: [&str; 2] = [PYTHON_RUNNER, "org.apache.spark.deploy.RRunner"];
const PYTHON_RUNNER: &str = "org.apache.spark.deploy.PythonRunner";

pub struct Choice {
    pub program: Program,
    /// The field that the program came from.
    pub field: &'static str,
    /// A setting that lists files, and what the field adds to it.
    pub extra_files: Option<(&'static str, String)>,
}

fn uris(list: &str) -> Vec<&str> {
    list.split(',')
        .map(str::trim)
        .filter(|uri| !uri.is_empty())
        .collect()
}

pub fn choose(spec: &Spec, warnings: &mut Vec<String>) -> Choice {
    let fields = [
        ("spec.jars", Language::Jvm, uris(&spec.jars)),
        ("spec.pyFiles", Language::Python, uris(&spec.py_files)),
        ("spec.sparkRFiles", Language::R, uris(&spec.spark_r_files)),
    ];
    let mut given = fields.into_iter().filter(|(.., uris)| !uris.is_empty());
    let (main_class, has_own_class) = (
        spec.main_class.trim(),
        !RUNNERS.contains(&spec.main_class.trim()),
    );
    let mut program = Program {
        // PythonRunner and RRunner are chosen from the file's type, and cannot run without a file.
        main_class: if has_own_class {
            main_class.to_owned()
        } else {
            String::new()
        },
        arguments: spec.driver_args.clone(),
        proxy_user: spec.proxy_user.trim().to_owned(),
        ..Program::default()
    };
    let Some((field, language, uris)) = given.next() else {
        return Choice {
            program,
            field: "spec.jars, spec.pyFiles or spec.mainClass",
            extra_files: None,
        };
    };
    warnings.extend(given.map(|(other, ..)| format!("{other}: it is ignored, as {field} is set")));
    if language != Language::Jvm && !program.main_class.is_empty() {
        warnings.push(format!("spec.mainClass: it is ignored, as {field} is set"));
    }
    if language == Language::R && uris.len() > 1 {
        warnings.push(format!(
            "{field}: all but the first are ignored; set spark.files in sparkConf"
        ));
    }
    let listed = |key, skipped| {
        Some((
            key,
            Vec::from_iter(uris.iter().copied().skip(skipped)).join(","),
        ))
    };
    let extra_files = match language {
        Language::Jvm => listed("spark.jars", 0),
        // Unless the runner is named, executors can import the program too.
        Language::Python => listed(
            "spark.submit.pyFiles",
            usize::from(main_class == PYTHON_RUNNER),
        ),
        Language::R => None,
    };
    (program.resource, program.language) = (
        uris.first().copied().unwrap_or_default().to_owned(),
        Some(language),
    );
    Choice {
        program,
        field,
        extra_files: extra_files.filter(|(_, files)| !files.is_empty()),
    }
}
