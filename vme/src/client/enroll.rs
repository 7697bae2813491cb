//! `vme enroll`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use clap::{
    ArgGroup,
    builder::{PossibleValuesParser, TypedValueParser},
};
use reqwest::Method;
use serde::Deserialize;
use vme_core_services::{Enrolled, Enrolment, Listed};
use vme_credentials::{self as credentials, Credentials};
use vme_service::{Problem, Role, path_segment};
use xep0332::BareJid;

use super::Http;
use crate::{
    exit::Failure,
    files::make_private_folder,
    server::{
        DEFAULT_DATA,
        folder::{self, Addresses},
    },
};

const IDENTITIES: &str = "/authorization/mgmt/identities";

#[derive(clap::Args)]
#[command(group = ArgGroup::new("action").args(["role", "rotate", "revoke", "list"]).required(true))]
pub struct Enroll {
    /// Letters, digits, hyphens and underscores, such as home-17
    #[arg(required_unless_present = "list", conflicts_with = "list")]
    name: Option<String>,
    /// What it may do
    #[arg(long, requires = "out", value_parser = PossibleValuesParser::new(["home", "trader", "grid", "system", "operator"])
        .try_map(|role| serde_json::from_value::<Role>(role.into())))]
    role: Option<Role>,
    /// The place in the grid file at which its offers count [default: the whole grid]
    #[arg(long, value_name = "ID", conflicts_with_all = ["rotate", "revoke", "list"])]
    location: Option<String>,
    /// Its XMPP address [default: NAME@DOMAIN]
    #[arg(long, conflicts_with_all = ["rotate", "revoke", "list"])]
    jid: Option<BareJid>,
    /// A name or IP address at which it serves, for its certificate; may be repeated [default for a system: loopback]
    #[arg(long = "host", value_name = "NAME", conflicts_with_all = ["rotate", "revoke", "list"])]
    hosts: Vec<String>,
    /// Replace its token, password and certificate. The old ones stop working at once
    #[arg(long, requires = "out")]
    rotate: bool,
    /// Remove it, with its rules, and close its connections
    #[arg(long, conflicts_with = "out")]
    revoke: bool,
    /// Print all identities, as CSV
    #[arg(long, conflicts_with = "out")]
    list: bool,
    /// The running server's data folder
    #[arg(long, env = "VME_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
    /// The folder to write the credentials to
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Enroll {
    pub async fn run(self) -> Result<(), Failure> {
        let Self { name, role, location, jid, hosts, rotate, revoke, data, out, .. } = self;
        let name = name.unwrap_or_default().trim().to_lowercase();
        if let Some(out) = &out {
            check_unused(out, rotate.then_some(&name))?;
        }
        let server = folder::running_server(&data)?;
        let operator = Http::new(&server.http, folder::operator_token(&data)?)?;
        let own = format!("{IDENTITIES}/{}", path_segment(&name));
        if revoke {
            operator.bytes(Method::DELETE, &own, "").await.map_err(failure)?;
            eprintln!("Revoked {name}");
            return Ok(());
        }
        let Some(out) = out else { return list(&operator).await };

        // The secrets are handed out only once, so first make sure that they can be kept.
        let new_folders: Vec<_> = out.ancestors().take_while(|folder| !folder.exists()).collect();
        let writable = make_private_folder(&out).and_then(|()| tempfile::tempfile_in(&out));
        writable.with_context(|| format!("cannot write to {}", out.display())).map_err(Failure::Input)?;
        let enrolled = match role {
            Some(role) => {
                operator.json(Method::POST, IDENTITIES, &Enrolment { name, role, location, jid, hosts }).await
            }
            None => operator.send(Method::POST, &format!("{own}/rotate"), "").await,
        };
        let enrolled: Enrolled = enrolled.map_err(|error| {
            new_folders.iter().for_each(|folder| _ = std::fs::remove_dir(folder));
            failure(error)
        })?;
        let (jid, outside_xmpp) = (enrolled.identity.jid.clone(), server.components.is_none());
        write(&out, enrolled, server)?;
        eprintln!("{} {jid}. Its credentials are in {}", if rotate { "Rotated" } else { "Enrolled" }, out.display());
        if outside_xmpp {
            eprintln!(
                "Give its account on the XMPP server the password in {}, or write the account's there",
                credentials::FILE
            );
        }
        Ok(())
    }
}

fn write(out: &Path, enrolled: Enrolled, server: Addresses) -> anyhow::Result<()> {
    let Enrolled { identity, token, password, authority, certificate, key, .. } = enrolled;
    let credentials = Credentials::new(identity.name, identity.jid, token, password, &server);
    Credentials { folder: out.into(), ..credentials }.write(&authority, &certificate, &key)
}

/// No credentials are overwritten but those that are being rotated.
fn check_unused(out: &Path, rotated: Option<&String>) -> Result<(), Failure> {
    let is_used =
        [credentials::FILE, folder::OPERATOR_TOKEN, credentials::KEY, credentials::CERTIFICATE, credentials::CA]
            .iter()
            .any(|name| out.join(name).exists());
    if is_used && (rotated.is_none() || Credentials::read(out).ok().map(|found| found.name).as_ref() != rotated) {
        return Err(Failure::Input(anyhow!("{} already holds credentials: choose another --out", out.display())));
    }
    Ok(())
}

fn failure(error: anyhow::Error) -> Failure {
    let refused = error.downcast_ref::<Problem>().is_some_and(Problem::is_final);
    if refused { Failure::Input(error) } else { Failure::Running(error) }
}

async fn list(operator: &Http) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct All {
        data: Vec<Listed>,
    }
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["name", "role", "location", "jid", "certificate_expires"])?;
    for Listed { identity, certificate_expires, .. } in operator.get::<All>(IDENTITIES).await?.data {
        let expires = certificate_expires.map(|time| time.date_naive().to_string()).unwrap_or_default();
        let cells = [identity.name, identity.role.to_string(), identity.location, identity.jid.to_string(), expires];
        table.write_record(cells.map(|cell| flexoffer::text_cell(&cell)))?;
    }
    Ok(std::io::stdout().write_all(&table.into_inner()?)?)
}
