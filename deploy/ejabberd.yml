# What ejabberd 23.01 needs to carry vme. On Debian, copy this file to /etc/ejabberd/vme.yml. In
# /etc/ejabberd/ejabberd.yml, add the domain's certificate to `certfiles`, two entries to `define_macro`, and one line:
#
#     define_macro:
#       VME_COMPONENT_PORT: 5347
#       VME_COMPONENT_SECRET: "the value of VME_COMPONENT_SECRET"
#     include_config_file: /etc/ejabberd/vme.yml
#
# Add `+sss 2048` to ERL_OPTIONS in /etc/default/ejabberd. With the usual stack, one stanza of 20,000 nested elements
# crashes ejabberd.

# The homes' accounts: ejabberdctl register NAME vme.localhost PASSWORD
hosts:
  - vme.localhost

listen:
  - module: ejabberd_service
    # XEP-0114 is not encrypted.
    ip: 127.0.0.1
    port: VME_COMPONENT_PORT
    backlog: 128
    # Otherwise each connection gets a share of the stanzas for all the names below.
    global_routes: false
    password: VME_COMPONENT_SECRET
    hosts:
      serviceregistry.vme.localhost: {}
      authorization.vme.localhost: {}
      orchestrator.vme.localhost: {}
      eventhandler.vme.localhost: {}
      market.vme.localhost: {}
      aggregator.vme.localhost: {}
      aggregator2.vme.localhost: {}
      agent.vme.localhost: {}
