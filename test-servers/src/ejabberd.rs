//! ejabberd's settings and commands.
//!
//! `ejabberdctl` needs root and opens Erlang's distribution ports, so the node takes commands on its standard input.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command};

use crate::server::{Site, await_that};
use crate::{DEPLOY, OTHER_DOMAIN};

/// Evaluates expressions until one fails or the input ends, so the node cannot outlive the test.
const COMMAND_LOOP: &str = "
    Loop = fun Loop() ->
        case io:parse_erl_exprs('') of
            {ok, Expressions, _} -> erl_eval:exprs(Expressions, []), Loop();
            _ -> halt()
        end
    end,
    spawn(fun() -> io:format(\"~p~n\", [catch Loop()]), halt(1) end)";

/// Writes a stand-in for Debian's settings, which also open ports that a test must not, and returns the command that
/// starts the node.
pub(crate) fn prepare(site: &Site) -> Command {
    let (folder, secret) = (site.folder.path().display(), &site.secret);
    let (clients, components) = (site.clients.port(), site.components.port());
    let shaper = if site.limits_rate { "normal" } else { "none" };
    let settings = format!(
        r#"
hosts: [{OTHER_DOMAIN}]
auth_password_format: scram
disable_sasl_mechanisms: [digest-md5, X-OAUTH2]
listen:
  - module: ejabberd_c2s
    ip: 127.0.0.1
    port: {clients}
    max_stanza_size: 262144
    shaper: c2s_shaper
    starttls_required: true
shaper:
  normal: {{rate: 3000, burst_size: 20000}}
shaper_rules:
  max_user_sessions: 10
  max_user_offline_messages: 100
  c2s_shaper: {shaper}
modules:
  mod_carboncopy: {{}}
  mod_client_state: {{}}
  mod_disco: {{}}
  mod_offline: {{}}
  mod_ping: {{}}
  mod_privacy: {{}}
  mod_roster: {{}}
  mod_stream_mgmt: {{}}

s2s_access: none
acme: {{auto: false}}
certfiles: ["{folder}/certs/*"]
define_macro:
  VME_COMPONENT_PORT: {components}
  VME_COMPONENT_SECRET: "{secret}"
include_config_file: "{DEPLOY}/ejabberd.yml"
"#
    );
    fs::write(site.path("ejabberd.yml"), settings).unwrap();
    let mut command = Command::new("erl");
    // As the head of deploy/ejabberd.yml asks.
    command.args(["+sss", "2048"]);
    // Schedulers that spin while idle would take the other tests' time, and count as work in a benchmark.
    command.args(["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none", "-noshell", "-eval", COMMAND_LOOP]);
    command.env("EJABBERD_CONFIG_PATH", site.path("ejabberd.yml")).env("EJABBERD_LOG_PATH", site.path("ejabberd.log"));
    command.env("ERL_LIBS", libraries()).env("HOME", site.folder.path()).env("ERL_CRASH_DUMP_BYTES", "0");
    command
}

/// The folder that holds `ejabberd-VERSION`, which Debian names after the architecture.
fn libraries() -> PathBuf {
    let entries = |folder: &PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let has_ejabberd =
        |folder: &PathBuf| entries(folder).any(|entry| entry.file_name().to_string_lossy().starts_with("ejabberd-"));
    entries(&"/usr/lib".into()).map(|entry| entry.path()).find(has_ejabberd).expect("is ejabberd installed?")
}

/// Has the node evaluate `expressions`, and waits until it has.
pub(crate) fn evaluate(site: &Site, node: &mut Child, expressions: &str) {
    let input = node.stdin.as_mut().unwrap();
    writeln!(input, r#"{expressions}, ok = file:write_file("done", "")."#).unwrap();
    await_that(node, || fs::remove_file(site.path("done")).is_ok());
}

pub(crate) fn add_account(site: &Site, node: &mut Child, name: &str, domain: &str, password: &str) {
    let [name, domain, password] =
        [name, domain, password].map(|text| format!("list_to_binary({:?})", text.as_bytes()));
    evaluate(site, node, &format!("ok = ejabberd_auth:set_password({name}, {domain}, {password})"));
}
