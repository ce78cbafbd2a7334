//! `muster import`.

use std::path::PathBuf;

use super::error::CommandError;
use super::files::{Files, Loaded, Problems};
use super::flags::Format;
use super::{convert, output};
use crate::app::client::{Connection, Session, read_kueue, runtime};
use crate::app::import::{Kind, KueueObjects, translate};

#[derive(Clone, Copy, clap::ValueEnum)]
enum System {
    Kueue,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The system whose queues to read
    system: System,
    /// A manifest, a folder of manifests, or `-` for standard input. May be repeated [default: the cluster's objects]
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Also read the subfolders of a folder that --filename names
    #[arg(short = 'R', long, requires = "filename")]
    recursive: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

async fn of_cluster(connection: &Connection) -> Result<Loaded, CommandError> {
    let (session, mut loaded) = (Session::open(connection, None).await?, Loaded::default());
    for kind in Kind::ALL {
        let objects = read_kueue(&session, kind).await?;
        if objects.is_none() && kind == Kind::ClusterQueue {
            return Err(CommandError::NoKueue);
        }
        for object in objects.iter().flatten() {
            let (namespace, name) = (&object.meta.namespace, &object.meta.name);
            let separator = if namespace.is_empty() { "" } else { "/" };
            loaded.add_text(
                format!("{kind} {namespace}{separator}{name}"),
                &object.json.get(),
            )?;
        }
    }
    Ok(loaded)
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    let System::Kueue = arguments.system;
    let loaded = if arguments.filename.is_empty() {
        runtime()?.block_on(of_cluster(connection))?
    } else {
        Files::new(arguments.filename.clone(), arguments.recursive).load()?
    };
    let (mut objects, mut problems) = (KueueObjects::default(), Problems::default());
    let namespace = connection.namespace();
    loaded.for_each_object(&mut problems, |object, problems| {
        problems.take(objects.add(&object, &namespace));
    });
    problems.end("nothing is imported")?;
    let imported = translate(&objects)?;
    imported.notes.iter().for_each(output::warn);
    convert::print(arguments.output, &imported.queues)
}
