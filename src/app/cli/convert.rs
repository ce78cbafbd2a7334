//! `muster convert`.

use muster_workload::item::Resource;
use serde_json::{Value, json};

use super::error::CommandError;
use super::files::{Files, Problems};
use super::flags::{Format, Namespace};
use super::{drafts, output};
use crate::app::client::Connection;
use crate::app::draft;
use crate::app::draft::Validator;
use crate::app::options::Options;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    place: Namespace,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// A further kind of item that the controller allows with its own --allow-kind. May be repeated
    #[arg(long, value_name = "KIND.GROUP", value_delimiter = ',')]
    allow_kind: Vec<Resource>,
}

/// Prints the objects as YAML documents, or for JSON as a List.
pub fn print(format: Format, objects: &[Value]) -> Result<(), CommandError> {
    let text = match (format, objects) {
        (Format::Json, [_, _, ..]) => {
            format.text(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?
        }
        _ => objects
            .iter()
            .map(|object| format.text(object))
            .collect::<Result<Vec<_>, _>>()?
            .join("\n---\n"),
    };
    output::say(&text).map(drop)
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    const OUTCOME: &str = "nothing is converted";
    let (loaded, mut problems) = (arguments.files.load()?, Problems::default());
    let written = loaded.drafts(&mut problems);
    problems.end(OUTCOME)?;
    let settings = Options {
        allow_kind: arguments.allow_kind.clone(),
        ..Options::default()
    }
    .settings()?;
    let validator = Validator::new(settings, &written);
    let default = connection.namespace();
    let mut objects = Vec::new();
    for mut draft in drafts::wrap(&validator, written)? {
        let converted = drafts::validate(&validator, &draft, &arguments.place, &default).and_then(
            |(namespace, _)| {
                if arguments.place.namespace.is_some() && validator.is_work(&draft) {
                    draft.object["metadata"]["namespace"] = namespace.as_str().into();
                }
                draft::convert(&validator, &draft, &namespace).map_err(|error| draft.locate(error))
            },
        );
        let Some((object, lost)) = problems.take(converted) else {
            continue;
        };
        lost.iter().for_each(|loss| output::warn(draft.says(loss)));
        objects.push(object);
    }
    problems.end(OUTCOME)?;
    print(arguments.output, &objects)
}
