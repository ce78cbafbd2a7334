//! The controller's flags, both parsed and as typed, so that `muster install` can pass each on to the Deployment.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

use crate::app::options::Options;

#[derive(Clone)]
pub struct Flags {
    pub options: Options,
    pub words: Vec<String>,
}

impl Flags {
    pub fn disable(&mut self, switch: &str) {
        self.options.disable.push(switch.into());
        self.words.push(format!("--disable={switch}"));
    }

    pub fn exempt(&mut self, namespace: &str) {
        if !self
            .options
            .exempt_namespace
            .iter()
            .any(|known| known == namespace)
        {
            self.options.exempt_namespace.push(namespace.into());
            self.words.push(format!("--exempt-namespace={namespace}"));
        }
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut words = Vec::new();
        for flag in Options::augment_args(Command::new("")).get_arguments() {
            let (id, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            if matches
                .value_source(id)
                .is_none_or(|source| source == ValueSource::DefaultValue)
            {
                continue;
            }
            if flag.get_action().takes_values() {
                let values = matches.get_raw(id).into_iter().flatten();
                words.extend(values.map(|value| format!("--{long}={}", value.display())));
            } else {
                words.push(format!("--{long}"));
            }
        }
        Ok(Self {
            options: Options::from_arg_matches(matches)?,
            words,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        Options::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Options::augment_args_for_update(command)
    }
}
