"""Drives the core services with Arrowhead's unmodified Python client. It fails by an assertion.

usage: arrowhead_roundtrip.py CORE_URL POLICY FOLDER

With an https:// URL, FOLDER holds the credentials of admin, seller, buyer and stranger, and only their certificates
are used. POLICY is NOT_SECURE, CERTIFICATE or TOKEN.
"""

import multiprocessing
import os
import signal
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import requests
from arrowhead_client.client.implementations import SyncClient

CORE, POLICY, FOLDER = urlsplit(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
SECURE = CORE.scheme == "https"
LOOPBACK = "127.0.0.1"
# Only part of a consumer's identity. Nothing listens there.
CONSUMER_PORT = 9


def files(name):
    names = {"keyfile": "key.pem", "certfile": "cert.pem", "cafile": "ca.pem"}
    return {key: str(FOLDER / name / file) for key, file in names.items()} if SECURE else {}


def make_client(name, port):
    config = {
        system: {"system_name": system, "address": CORE.hostname, "port": CORE.port}
        for system in ("service_registry", "orchestrator", "authorization")
    }
    return SyncClient.create(system_name=name, address=LOOPBACK, port=port, config=config, **files(name))


def tls(name):
    own = files(name)
    return {"cert": (own["certfile"], own["keyfile"]), "verify": own["cafile"]} if own else {}


def manage(method, path, body=None):
    reply = requests.request(method, CORE.geturl() + path, json=body, timeout=30, **tls("admin"))
    assert reply.ok, f"{method} {path}: {reply.text}"
    return reply.json() if reply.content else None


def entries():
    return manage("POST", "/serviceregistry/query", {"serviceDefinitionRequirement": "quote"})["serviceQueryData"]


def sell(port, events):
    """Registers, serves, and unregisters on SIGINT."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    seller = make_client("seller", port)
    service = {"protocol": "HTTP", "method": "POST", "payload_format": "JSON"}

    @seller.provided_service(service_definition="quote", service_uri="quote", access_policy=POLICY, **service)
    def quote(request):
        return {"cents": 30 * request.read_json()["kwh"]}

    policy = "CERTIFICATE" if SECURE else POLICY

    @seller.provided_service(service_definition="listen", service_uri="listen", access_policy=policy, **service)
    def listen(request):
        events.put(request.read_json())
        return {}

    seller.run_forever()


def orchestrate(name, **requirements):
    # A fresh client each time, since an empty answer does not erase an earlier rule.
    client = make_client(name, CONSUMER_PORT)
    client.setup()
    client.add_orchestration_rule("quote", "POST", **requirements)
    return client, client.orchestration_rules.get("quote")


def wait_until_listening(seller, port):
    while seller.is_alive():
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return
        time.sleep(0.1)
    raise AssertionError("the provider did not start")


def trade(port, events):
    [entry] = entries()
    ids = {}
    for name in ("buyer", "stranger"):
        system = {"systemName": name, "address": LOOPBACK, "port": CONSUMER_PORT}
        ids[name] = manage("POST", "/serviceregistry/mgmt/systems", system)["id"]
    assert orchestrate("buyer")[1] is None, "no provider before there is a rule"
    rule = {
        "consumerId": ids["buyer"],
        "providerIds": [entry["provider"]["id"]],
        "serviceDefinitionIds": [entry["serviceDefinition"]["id"]],
        "interfaceIds": [entry["interfaces"][0]["id"]],
    }
    manage("POST", "/authorization/mgmt/intracloud", rule)
    for requirements in ({}, {"protocol": "HTTP", "access_policy": POLICY, "payload_format": "JSON"}):
        buyer, found = orchestrate("buyer", **requirements)
        assert found.endpoint == f"{LOOPBACK}:{port}/quote"
        reply = buyer.consume_service("quote", json={"kwh": 7}, timeout=30)
        assert reply.read_json() == {"cents": 210}, reply
    assert orchestrate("stranger")[1] is None, "no provider for a consumer without a rule"
    if POLICY == "TOKEN":
        for name, token in (("buyer", ""), ("stranger", found.authorization_token)):
            headers = {"Authorization": f"Bearer {token}"}
            reply = requests.post(f"https://{found.endpoint}", json={"kwh": 7}, headers=headers, **tls(name))
            assert reply.status_code == 403, "a token is needed, and is good only for its consumer"

    # The client has no calls for events, but its server takes them as it takes any request.
    subscription = {"eventType": "sold", "subscriberSystem": entry["provider"], "notifyUri": "listen"}
    for path, body in (("subscribe", subscription), ("publish", {"source": entry["provider"], "payload": "7 kWh"})):
        reply = requests.post(f"{CORE.geturl()}/eventhandler/{path}", json=subscription | body, **tls("seller"))
        assert reply.ok, reply.text
    assert events.get(timeout=30)["payload"] == "7 kWh"


def main():
    # The client sets no time-outs, and writes its log under the home folder.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("out of time"))
    signal.alarm(120)
    os.environ.update(HOME=str(FOLDER), no_proxy="*")
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    events = multiprocessing.Queue()
    seller = multiprocessing.Process(target=sell, args=(port, events), daemon=True)
    seller.start()
    wait_until_listening(seller, port)
    trade(port, events)
    os.kill(seller.pid, signal.SIGINT)
    seller.join()
    assert entries() == [], "the provider has unregistered"


if __name__ == "__main__":
    main()
