//! Prosody's settings and commands.

use std::fs;
use std::process::Command;

use crate::server::Site;
use crate::{DEPLOY, OTHER_DOMAIN};

const SETTINGS: &str = "prosody.cfg.lua";

/// Writes a stand-in for Debian's settings, which only root can read, and returns the command that starts the server.
pub(crate) fn prepare(site: &Site) -> Command {
    let (folder, secret) = (site.folder.path().display(), &site.secret);
    let (clients, components) = (site.clients.port(), site.components.port());
    let limits = if site.limits_rate { r#"{ c2s = { rate = "10kb/s" } }"# } else { "{}" };
    let settings = format!(
        r#"
        modules_enabled = {{
            "disco", "roster", "saslauth", "tls", "blocklist", "carbons", "limits", "smacks", "csi_simple", "ping"
        }}
        authentication = "internal_hashed"
        limits = {limits}

        modules_disabled = {{ "s2s" }}
        run_as_root = true
        data_path = "{folder}"
        certificates = "{folder}/certs"
        log = {{ info = "*console" }}
        c2s_interfaces = {{ "127.0.0.1" }}
        c2s_ports = {{ {clients} }}
        s2s_ports = {{}}
        component_interfaces = {{ "127.0.0.1" }}
        component_ports = {{ {components} }}
        component_secret = "{secret}"

        VirtualHost "{OTHER_DOMAIN}"
        Include "{DEPLOY}/prosody.cfg.lua"
        "#
    );
    fs::write(site.path(SETTINGS), settings).unwrap();
    let mut command = Command::new("prosody");
    command.arg("-F").arg("--config").arg(site.path(SETTINGS));
    command
}

pub(crate) fn add_account(site: &Site, name: &str, domain: &str, password: &str) {
    let mut command = Command::new("prosodyctl");
    let output = command.arg("--config").arg(site.path(SETTINGS)).args(["register", name, domain, password]).output();
    assert!(output.as_ref().is_ok_and(|output| output.status.success()), "cannot add {name}@{domain}: {output:?}");
}
