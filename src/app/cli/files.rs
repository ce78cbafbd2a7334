//! `-f`: files, folders and standard input.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::error::{BadFlagValue, CommandError};
use super::output;
use crate::app::draft::Draft;
use crate::app::manifest;
use crate::app::manifest::{Cursor, Findings, Kinds, LoadError, MAX_FILE, Object, Tree};

#[derive(Clone, clap::Args)]
pub struct Files {
    /// A manifest, a folder of manifests, or `-` for standard input. May be repeated
    #[arg(short, long, value_name = "FILE")]
    pub filename: Vec<PathBuf>,
    /// Also read the subfolders of a folder that --filename names
    #[arg(short = 'R', long)]
    recursive: bool,
    /// With --validate=false, a field that does not match its schema causes a warning instead of an error
    #[arg(long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set, value_parser = strictness)]
    validate: bool,
}

/// Accepts the values of kubectl's `--validate`.
fn strictness(word: &str) -> Result<bool, BadFlagValue> {
    match word {
        "true" | "strict" => Ok(true),
        "false" | "warn" | "ignore" => Ok(false),
        _ => Err(BadFlagValue::Boolean),
    }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn bytes(path: &Path) -> Result<(String, Vec<u8>), LoadError> {
    let (mut bytes, most) = (Vec::new(), (MAX_FILE as u64) << 20);
    let mut read = |source: &mut dyn Read| source.take(most + 1).read_to_end(&mut bytes);
    let (name, read) = if is_stdin(path) {
        ("<stdin>".into(), read(&mut std::io::stdin()))
    } else {
        (
            path.display().to_string(),
            std::fs::File::open(path).and_then(|mut file| read(&mut file)),
        )
    };
    if read.map_err(|cause| LoadError::Unreadable {
        name: name.clone(),
        cause,
    })? as u64
        > most
    {
        return Err(LoadError::TooLarge(name));
    }
    Ok((name, bytes))
}

/// A file's name for messages, and its text, in which what cannot be decoded is replaced.
pub fn load_lossy(path: &Path) -> Result<(String, String), LoadError> {
    bytes(path).map(|(name, bytes)| (name, encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

/// A file's name for messages, and its text.
pub fn load(path: &Path) -> Result<(String, String), LoadError> {
    let (name, bytes) = bytes(path)?;
    Ok(manifest::decode(&name, &bytes).map(|text| (name, text))?)
}

/// The text of a file that a Spark setting names.
pub fn load_uri(uri: &str) -> Result<String, LoadError> {
    load(Path::new(uri.strip_prefix("file://").unwrap_or(uri))).map(|(_, text)| text)
}

/// The documents of each file that could be read, and why others could not.
#[derive(Default)]
pub struct Loaded {
    files: Vec<(String, Vec<Tree>)>,
    errors: Vec<LoadError>,
    validate: bool,
}

impl Files {
    /// For a command that has flags of its own, and checks no schema.
    pub fn new(filename: Vec<PathBuf>, recursive: bool) -> Self {
        Self {
            filename,
            recursive,
            validate: true,
        }
    }

    fn add(&self, path: &Path, loaded: &mut Loaded) -> Result<(), LoadError> {
        if is_stdin(path) || !path.is_dir() {
            let (name, text) = load(path)?;
            return loaded.add_text(name, &text);
        }
        let entries =
            std::fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.map_err(|cause| LoadError::Unreadable {
            name: path.display().to_string(),
            cause,
        })?;
        entries.sort();
        for entry in entries {
            let is_manifest = entry
                .extension()
                .is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
            if if entry.is_dir() {
                self.recursive && !entry.is_symlink()
            } else {
                is_manifest
            } {
                let result = self.add(&entry, loaded);
                loaded.errors.extend(result.err());
            }
        }
        Ok(())
    }

    pub fn load(&self) -> Result<Loaded, CommandError> {
        if self.filename.is_empty() {
            return Err(CommandError::NoFile);
        }
        if self.filename.iter().filter(|path| is_stdin(path)).count() > 1 {
            return Err(CommandError::StdinTwice);
        }
        let mut loaded = Loaded {
            validate: self.validate,
            ..Loaded::default()
        };
        for path in &self.filename {
            let result = self.add(path, &mut loaded);
            loaded.errors.extend(result.err());
        }
        if loaded.errors.is_empty() && loaded.is_empty() {
            let names = self
                .filename
                .iter()
                .map(|path| path.display().to_string())
                .collect();
            return Err(CommandError::NoObject(names));
        }
        Ok(loaded)
    }
}

impl Loaded {
    /// `name` stands for the text in messages.
    pub fn add_text(&mut self, name: String, text: &str) -> Result<(), LoadError> {
        let trees = manifest::parse(&name, text)?;
        self.files.push((name, trees));
        Ok(())
    }

    fn documents(&self) -> impl Iterator<Item = Cursor<'_>> {
        self.files
            .iter()
            .flat_map(|(name, trees)| trees.iter().map(|tree| Cursor::root(name, tree)))
    }

    fn is_empty(&self) -> bool {
        self.documents()
            .all(|document| manifest::objects(&document).is_ok_and(|objects| objects.is_empty()))
    }

    /// Files and documents that cannot be read are added to `problems`.
    pub fn for_each_object<'a>(
        &'a self,
        problems: &mut Problems,
        mut visit: impl FnMut(Object<'a>, &mut Problems),
    ) {
        self.errors.iter().for_each(|error| problems.add(error));
        for document in self.documents() {
            manifest::overridden(&document)
                .iter()
                .for_each(output::warn);
            for object in problems
                .take(manifest::objects(&document))
                .unwrap_or_default()
            {
                visit(object, problems);
            }
        }
    }

    /// The objects that fit their schemas. Errors in the others are added to `problems`.
    pub fn drafts(&self, problems: &mut Problems) -> Vec<Draft<'_>> {
        let (kinds, mut drafts) = (Kinds::new(&super::crds::every_definition()), Vec::new());
        self.for_each_object(problems, |object, problems| {
            let Findings {
                mut errors,
                mut warnings,
            } = kinds.check(&object);
            if !self.validate {
                warnings.append(&mut errors);
            }
            warnings.iter().for_each(output::warn);
            errors.iter().for_each(|error| problems.add(error));
            drafts.extend(
                errors
                    .is_empty()
                    .then(|| problems.take(Draft::of(&object)))
                    .flatten(),
            );
        });
        drafts
    }
}

/// Prints and counts errors as they are found, so that one run shows them all.
#[derive(Default)]
pub struct Problems(usize);

impl Problems {
    pub fn add(&mut self, error: impl Display) {
        self.0 += 1;
        output::error(error);
    }

    pub fn take<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    /// Fails if there were errors. `outcome` says what did not happen because of them.
    pub fn end(&self, outcome: &'static str) -> Result<(), CommandError> {
        match self.0 {
            0 => Ok(()),

            count => Err(CommandError::InvalidInput { outcome, count }),
        }
    }
}
