//! The `counterstore` command line.

mod args;
mod commands;
mod failure;
mod location;
mod report;
mod text;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::{Args, Command};
use failure::Failure;
use report::{Output, Report};

fn main() -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) => return bad_arguments(&error),
    };
    let output = Output {
        json: args.json,
        stdout_is_taken: matches!(args.command, Command::Export { .. }),
    };
    output.finish(run(args))
}

fn run(args: Args) -> Result<Report, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Failure::system(format!("cannot start: {error}")))?;
    let result = runtime.block_on(commands::run(args));
    // A host name that is still being looked up must not outlast the store's timeout.
    runtime.shutdown_background();
    result
}

fn bad_arguments(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        // `--help` or `--version`.
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let mut options = std::env::args_os().take_while(|word| word != "--");
    let understood = Args::command().ignore_errors(true).try_get_matches();
    let output = Output {
        json: options.any(|word| word == "--json"),
        stdout_is_taken: understood.is_ok_and(|args| args.subcommand_name() == Some("export")),
    };
    output.finish(Err(Failure::usage(error)))
}
