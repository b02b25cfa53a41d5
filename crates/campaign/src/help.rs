//! `--help`, with the commands grouped by who uses them. clap can only list them all under one heading.

use clap::Command;

const GROUPS: [(&str, &[&str]); 4] = [
    (
        "Test a server (its author, and CI)",
        &["probe", "init", "call", "check", "run", "snapshot", "coverage", "report", "prune", "login", "logout"],
    ),
    ("Study runs (a researcher)", &["list", "show", "diff", "eval", "score", "record", "serve"]),
    ("Pass on and audit evidence (an auditor)", &["verify", "pack", "sign", "scan", "seal"]),
    ("Other", &["schema", "completions", "demo-server"]),
];

pub fn with_grouped_commands(program: Command) -> Command {
    let styles = program.get_styles();
    let heading = styles.get_header();
    let literal = styles.get_literal();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for command in names.iter().filter_map(|name| program.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{:<13}{literal:#}{about}\n", command.get_name());
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    program.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::args::Cli;

    #[test]
    fn every_command_is_in_one_group() {
        let program = Cli::command();
        let mut all: Vec<&str> = program.get_subcommands().map(Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
