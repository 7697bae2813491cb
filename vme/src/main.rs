//! The `vme` program.

mod backup;
mod client;
mod demo;
mod exit;
mod home_agent;
mod offline;
mod server;
mod tls;

use std::{io::IsTerminal, process::ExitCode, time::Duration};

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing_subscriber::{filter::LevelFilter, filter::Targets, prelude::*};
use vme_credentials::files;

use exit::{Failure, Outcome};

/// A virtual energy market: devices say how long they can wait, and each gets a schedule.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// How much to log to standard error: off, error, warn, info, debug or trace
    #[arg(long, env = "VME_LOG", global = true, default_value = "warn", value_name = "LEVEL", display_order = 100)]
    log: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a simulated neighbourhood use the real services, on a fast clock
    Demo(demo::Demo),
    /// Run the services; by default all, with their own XMPP server and database
    Serve(Box<server::Serve>),
    /// Give a home or another system its credentials, or list, rotate or revoke them
    Enroll(client::Enroll),
    /// Run a home's own agent, which reaches the server by XMPP and the home's devices by MQTT
    Agent(home_agent::HomeAgent),
    /// Send one request, by HTTP or by XMPP
    Call(client::Call),
    /// Save all that a market has stored in one file, also while it runs
    Backup(backup::Backup),
    /// Fill an empty data folder and database from a back-up
    Restore(backup::Restore),
    #[command(flatten)]
    Offline(offline::Command),
}

/// An empty variable counts as unset, since that is how Compose files and scripts pass on one that they lack.
fn arguments() -> Arguments {
    let unless_empty = |argument: Arg| match argument.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => argument.env(None),
        _ => argument,
    };
    let command = Arguments::command().mut_args(unless_empty).mut_subcommands(|command| command.mut_args(unless_empty));
    Arguments::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn main() -> ExitCode {
    let Arguments { command, log } = arguments();
    // sqlx warns of every statement that takes a second, which a large batch rightly does.
    let filter = Targets::new().with_default(log).with_target("sqlx", log.min(LevelFilter::ERROR));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(lines).with(filter).init();
    exit::status(match command {
        Command::Demo(demo) => demo.run(),
        Command::Serve(serve) => block_on(serve.run()),
        Command::Enroll(enroll) => block_on(enroll.run()),
        Command::Agent(agent) => block_on(agent.run()),
        Command::Call(call) => block_on(call.run()),
        Command::Backup(backup) => block_on(backup.run()),
        Command::Restore(restore) => block_on(restore.run()),
        Command::Offline(command) => command.run(),
    })
}

/// Runs a command that uses the network, and ends all that it started.
fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<Outcome, Failure> {
    // For the HTTP client.
    let _ = tls::provider().install_default();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    // A round that is still computing has stored nothing, and is run again at the next start.
    runtime.shutdown_timeout(Duration::from_secs(1));
    result.map(|()| Outcome::Done)
}
