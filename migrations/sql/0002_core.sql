-- All services

-- Events and audit entries that the core has yet to acknowledge.
CREATE TABLE outbox (
    number BIGINT PRIMARY KEY,
    body TEXT NOT NULL
);

-- Core

-- `mark` counts the bytes that the source has published up to here, so that its oldest can be dropped.
CREATE TABLE events (
    number BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    owner TEXT NOT NULL,
    source TEXT NOT NULL,
    roles TEXT NOT NULL,
    size BIGINT NOT NULL,
    mark BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX events_by_kind ON events (kind, number);
CREATE INDEX events_by_owner ON events (kind, owner, number);
CREATE INDEX events_by_source ON events (source, mark);

CREATE TABLE audit (
    number BIGINT PRIMARY KEY,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    body TEXT NOT NULL
);

-- `day` counts days since 1970, in UTC.
CREATE TABLE usage (
    day BIGINT NOT NULL,
    caller TEXT NOT NULL,
    provider TEXT NOT NULL,
    service TEXT NOT NULL,
    calls BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    bytes_received BIGINT NOT NULL,
    bytes_sent BIGINT NOT NULL,
    PRIMARY KEY (day, caller, provider, service)
);

-- Agent

-- Offers that an aggregator lost while it was gone. They are withdrawn there once it is back.
CREATE TABLE moved (
    peer TEXT NOT NULL,
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (peer, owner, id)
);
