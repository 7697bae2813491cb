//! `vme enroll`.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use reqwest::Method;
use vme_core_services::{Enrolled, Enrolment};
use vme_service::{Problem, Role};
use xep0332::BareJid;

use super::{Http, credentials};
use crate::{
    exit::Failure,
    files::make_private_folder,
    server::{DEFAULT_DATA, folder},
};

#[derive(clap::Args)]
pub struct Enroll {
    /// Letters, digits, hyphens and underscores, such as home-17
    name: String,
    /// What it may do
    #[arg(long, value_parser = PossibleValuesParser::new(["home", "trader", "grid", "system", "operator"])
        .try_map(|role| serde_json::from_value::<Role>(role.into())))]
    role: Role,
    /// The place in the grid file at which its offers count [default: the whole grid]
    #[arg(long, value_name = "ID")]
    location: Option<String>,
    /// Its XMPP address [default: NAME@DOMAIN]
    #[arg(long)]
    jid: Option<BareJid>,
    /// The running server's data folder
    #[arg(long, env = "VME_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
    /// The folder to write the credentials to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Enroll {
    pub async fn run(self) -> Result<(), Failure> {
        let Self { name, role, location, jid, data, out } = self;
        if [credentials::FILE, folder::OPERATOR_TOKEN, "key.pem"].iter().any(|name| out.join(name).exists()) {
            return Err(Failure::Input(anyhow!("{} already holds credentials: choose another --out", out.display())));
        }
        let server = folder::running_server(&data)?;
        let operator = Http::new(&server.http, folder::operator_token(&data)?)?;

        // The secrets are handed out only once, so first make sure that they can be kept.
        let existed = out.exists();
        let writable = make_private_folder(&out).and_then(|()| tempfile::tempfile_in(&out));
        writable.with_context(|| format!("cannot write to {}", out.display())).map_err(Failure::Input)?;
        let form = Enrolment { name, role, location, jid };
        let enrolled = operator.json(Method::POST, "/authorization/mgmt/identities", &form).await;
        let enrolled: Enrolled = enrolled.map_err(|error| {
            let _ = (!existed).then(|| std::fs::remove_dir(&out));
            let refused = error.downcast_ref::<Problem>().is_some_and(Problem::is_final);
            if refused { Failure::Input(error) } else { Failure::Running(error) }
        })?;
        let jid = enrolled.identity.jid.clone();
        credentials::write(&out, enrolled, server)?;
        eprintln!("Enrolled {jid}. Its credentials are in {}", out.display());
        Ok(())
    }
}
