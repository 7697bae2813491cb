-- What Prosody 0.12 needs to carry vme. On Debian, copy this file to /etc/prosody/conf.d/vme.cfg.lua, and set
--
--     component_secret = "the value of VME_COMPONENT_SECRET"
--
-- in /etc/prosody/prosody.cfg.lua, above the first VirtualHost. Put the domain's certificate and key in
-- /etc/prosody/certs. Components connect to port 5347, which is on loopback only.

network_settings = {
	-- With Nagle's algorithm, a stanza of more than 8 kB waits 40 ms for an acknowledgement.
	nagle = false;
	-- After a restart, all homes come back at once.
	tcp_backlog = 4096;
}

-- The homes' accounts: prosodyctl register NAME vme.localhost PASSWORD
VirtualHost "vme.localhost"
	-- Nobody would ever collect the chunks that were on their way to a home when it left.
	modules_disabled = { "offline" }

Component "serviceregistry.vme.localhost"
Component "authorization.vme.localhost"
Component "orchestrator.vme.localhost"
Component "eventhandler.vme.localhost"
Component "market.vme.localhost"
Component "aggregator.vme.localhost"
Component "aggregator2.vme.localhost"
Component "agent.vme.localhost"
