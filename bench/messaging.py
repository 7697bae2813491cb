"""The baseline of `cargo bench -p xep0332`: XEP-0332 between two slixmpp components, each in its own process.

Arguments: the server's component port on loopback, the calls in flight, the seconds to run, and the body to POST
(empty for a GET). The secret is in XMPP_SECRET. Prints [calls, seconds].
"""

import asyncio
import json
import multiprocessing
import os
import sys
import time
from multiprocessing.synchronize import Event
from typing import Any

from slixmpp.componentxmpp import ComponentXMPP

CALLER, SERVICE = "aggregator2.vme.localhost", "agent.vme.localhost"
LOGIN_SECONDS = 30


async def connect(jid: str, port: int) -> Any:
    xmpp: Any = ComponentXMPP(jid, os.environ["XMPP_SECRET"], "127.0.0.1", port)  # type: ignore[no-untyped-call]
    xmpp.register_plugin("xep_0332")
    xmpp.connect()
    await xmpp.wait_until("session_start", LOGIN_SECONDS)
    return xmpp


def serve(port: int, ready: Event) -> None:
    async def run() -> None:
        xmpp = await connect(SERVICE, port)

        def answer(iq: Any) -> None:
            length = str(len(iq["http-req"]["data"] or ""))
            headers = {"Content-Type": "text/plain; charset=utf-8", "Content-Length": str(len(length))}
            xmpp.plugin["xep_0332"].send_response(iq["from"], 200, "OK", headers, length, id=iq["id"])

        xmpp.add_event_handler("http_request", answer)
        ready.set()
        await asyncio.Future()

    asyncio.run(run())


async def call(port: int, in_flight: int, seconds: int, body: str) -> tuple[int, float]:
    http = (await connect(CALLER, port)).plugin["xep_0332"]
    started = time.monotonic()

    async def repeat() -> int:
        calls = 0
        while time.monotonic() - started < seconds:
            iq = await http.send_request(SERVICE, "POST" if body else "GET", "/", {}, body or None)
            assert iq["http-resp"]["data"] == str(len(body)), iq
            calls += 1
        return calls

    return sum(await asyncio.gather(*(repeat() for _ in range(in_flight)))), time.monotonic() - started


def main() -> None:
    port, in_flight, seconds = map(int, sys.argv[1:4])
    ready = multiprocessing.Event()
    multiprocessing.Process(target=serve, args=(port, ready), daemon=True).start()
    if not ready.wait(LOGIN_SECONDS):
        sys.exit("the service did not log in")
    print(json.dumps(asyncio.run(call(port, in_flight, seconds, sys.argv[4]))))


if __name__ == "__main__":
    main()
