//! `vme serve`.

mod clock;
pub mod folder;
mod settings;
mod wiring;

use std::path::PathBuf;

use anyhow::Result;

pub use settings::{Choices, DEFAULT_DATA};
pub use wiring::Server;

use crate::{exit::Failure, files::read_toml};

#[derive(clap::Args)]
pub struct Serve {
    /// A TOML file with any of the keys data, http, xmpp and domain
    #[arg(long, env = "VME_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

impl Serve {
    pub async fn run(self) -> Result<(), Failure> {
        let file = self.config.as_deref().map(read_toml).transpose().map_err(Failure::Input)?;
        let settings = self.choices.over(file.unwrap_or_default()).map_err(Failure::Input)?;
        let stop = stop_signal()?;
        let mut server = Server::start(&settings).await?;
        let folder::Addresses { domain, http, xmpp } = &server.addresses;
        println!("vme is serving {http}, and {domain} by XMPP at {xmpp}");
        println!("The operator's token is in {}", settings.data.join(folder::OPERATOR_TOKEN).display());
        tokio::select! {
            () = stop => Ok(()),
            error = server.failure() => Err(error.into()),
        }
    }
}

/// Resolves on Ctrl-C or SIGTERM. They are caught from this call on, not from the first poll.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
