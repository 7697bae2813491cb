"""Send one request with slixmpp's own XEP-0332 plugin, and print the body of a successful answer.

slixmpp_call.py CREDENTIALS_DIR TO METHOD RESOURCE BODY
"""

import asyncio
import ssl
import sys
import tomllib
from pathlib import Path

import slixmpp


async def call(folder, to, method, resource, body):
    credentials = tomllib.loads((folder / "credentials.toml").read_text())
    client = slixmpp.ClientXMPP(credentials["jid"], credentials["password"])
    client.ssl_context = ssl.create_default_context(cafile=folder / "ca.pem")
    client.ca_certs = folder / "ca.pem"
    client.enable_direct_tls = False
    client.register_plugin("xep_0332")
    host, port = credentials["xmpp"].rsplit(":", 1)
    client.connect(host, int(port))
    await client.wait_until("session_start", timeout=30)
    plugin = client.plugin["xep_0332"]
    reply = await plugin.send_request(
        to=to, method=method, resource=resource, headers={}, data=body or None, timeout=30
    )
    await client.disconnect()
    answer = reply["http-resp"]
    if answer["code"] != 200:
        sys.exit(f"{answer['code']}: {answer['data']}")
    print(answer["data"])


if __name__ == "__main__":
    asyncio.run(call(Path(sys.argv[1]), *sys.argv[2:]))
