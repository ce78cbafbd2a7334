//! The page of commands and flags, from clap's model of the command line.

use clap::builder::StyledStr;
use clap::{Arg, ArgAction, Command, CommandFactory};
use muster_api::reference_page::{Page, code, codes, text};

use crate::app::cli::Cli;

const INTRODUCTION: &str = "\
# Commands

This page lists every command of `muster` with its arguments and flags. `muster COMMAND --help` prints the same text.
In it, *work* means a [wrapper](../concepts/wrappers.md) of any [dialect](dialects.md).

Other pages explain how the commands behave: [Listing, following and changing work](command-line.md),
[submit, check and convert](submitting.md), [why, queues and doctor](why.md), [simulate](simulate.md),
[import kueue](import-kueue.md), [The dashboard](dashboard.md), [What an installation contains](installation.md) and
[The controller](controller.md).";

const GLOBAL: &str = "\
## Global flags

Every command takes these flags, and `--help`. [Connecting to a cluster](connecting.md) explains how `muster` finds the
cluster and your credentials. `muster --version` prints the version.";

#[test]
fn the_commands_page_is_current() {
    let mut page = Page::new("commands.md", "the help texts of the command line");
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let commands = Vec::from_iter(root.get_subcommands().filter(|one| !one.is_hide_set()));
    page.add(INTRODUCTION);
    let index = Vec::from_iter(commands.iter().map(|command| {
        let name = command.get_name();
        let link = format!("[{}](#muster-{name})", code(name));
        [link, page.description(name, &plain(command.get_about()))]
    }));
    page.add_table(["Command", "Description"], &index);
    page.add(GLOBAL);
    let global = Vec::from_iter(visible(&root).filter(|flag| flag.is_global_set()));
    add_arguments(&mut page, &root, &global);
    for command in commands {
        add_command(&mut page, command);
    }
    page.check();
}

fn plain(text: Option<&StyledStr>) -> String {
    text.map(ToString::to_string).unwrap_or_default()
}

fn visible(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| {
        let is_help = matches!(argument.get_action(), ArgAction::Help | ArgAction::Version);
        !argument.is_hide_set() && !is_help
    })
}

fn add_command(page: &mut Page, command: &Command) {
    let name = command.get_bin_name().unwrap();
    page.add(format!("## {name}"));
    let about = plain(command.get_long_about().or(command.get_about()));
    let about = page.description(name, &about);
    page.add(about);
    if command.get_visible_aliases().next().is_some() {
        let aliases = codes(command.get_visible_aliases());
        page.add(format!("Other names for this command: {aliases}."));
    }
    let usage = command.clone().render_usage().to_string();
    page.add(format!("```text\n{usage}\n```"));
    if let Some(examples) = command.get_after_help() {
        page.add(format!("```text\n{examples}\n```"));
    }
    let mut groups: Vec<(Option<&str>, Vec<&Arg>)> = vec![(None, Vec::new())];
    for argument in visible(command).filter(|argument| !argument.is_global_set()) {
        let heading = argument.get_help_heading();
        match groups.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, group)) => group.push(argument),
            None => groups.push((heading, vec![argument])),
        }
    }
    for (heading, mut arguments) in groups {
        if let Some(heading) = heading {
            page.add(format!("### {}", text(heading)));
        }
        arguments.sort_by_key(|argument| !argument.is_positional());
        add_arguments(page, command, &arguments);
    }
    for inner in command.get_subcommands().filter(|one| !one.is_hide_set()) {
        add_command(page, inner);
    }
}

fn add_arguments(page: &mut Page, command: &Command, arguments: &[&Arg]) {
    let rows = Vec::from_iter(arguments.iter().map(|one| row(page, command, one)));
    if !rows.is_empty() {
        page.add_table(["Argument or flag", "Description"], &rows);
    }
}

fn row(page: &mut Page, command: &Command, argument: &Arg) -> [String; 2] {
    let short = argument
        .get_short()
        .filter(|_| argument.get_long().is_some());
    let aliases = argument.get_visible_aliases().into_iter().flatten();
    let names = (short.map(|short| format!("-{short}")).into_iter())
        .chain([argument.to_string()])
        .chain(aliases.map(|alias| format!("--{alias}")));
    let help = plain(argument.get_long_help().or(argument.get_help()));
    // A default that clap does not know is written at the end of the help, in the form that clap uses.
    let (help, written_default) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let subject = format!("{} {argument}", command.get_name());
    let mut sentences = vec![page.description(&subject, help)];
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values = values.iter().filter(|value| !value.is_hide_set());
        let defaults = argument.get_default_values().iter();
        let defaults = codes(defaults.map(|value| value.to_string_lossy()));
        let variable = argument.get_env().map(|name| name.to_string_lossy());
        let facts = [
            ("Values", codes(values.map(|value| value.get_name()))),
            (
                "Default",
                defaults + &text(written_default.trim_end_matches(']')),
            ),
            ("Environment variable", codes(variable)),
        ];
        let known = facts.into_iter().filter(|(_, fact)| !fact.is_empty());
        sentences.extend(known.map(|(label, fact)| format!("{label}: {fact}.")));
    }
    [codes(names), sentences.join(" ")]
}
