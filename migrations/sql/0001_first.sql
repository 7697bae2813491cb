-- Every service has a database of its own with this schema, and fills only the tables that it needs.
-- Only SQL that SQLite and PostgreSQL share is used. Times are milliseconds since 1970, flags are 0 or 1.

-- All services

CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);

-- JSON that is read and written whole, such as the registry's records and the market's grid.
CREATE TABLE documents (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);

-- The offer book of an aggregator or an agent

CREATE TABLE offers (
    number BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    location TEXT NOT NULL,
    device TEXT,
    state TEXT NOT NULL,
    reason TEXT,
    schedule TEXT,
    revision BIGINT NOT NULL,
    firm BIGINT NOT NULL,
    power DOUBLE PRECISION,
    due BIGINT,
    peer TEXT,
    unsent BIGINT NOT NULL,
    UNIQUE (id, owner)
);
CREATE INDEX offers_by_owner ON offers (owner, number);
CREATE INDEX offers_by_state ON offers (state, number);
CREATE INDEX offers_due ON offers (due) WHERE due IS NOT NULL;
CREATE INDEX offers_by_device ON offers (owner, device) WHERE device IS NOT NULL AND due IS NOT NULL;
CREATE INDEX offers_unsent ON offers (peer, number) WHERE unsent > 0;

-- Each offer's JSON, compressed. It is long and never changes, so it stays out of the row that does.
-- It is inserted and deleted with that row. A foreign key would cost PostgreSQL more than the insert does.
CREATE TABLE terms (
    number BIGINT PRIMARY KEY,
    body BYTEA NOT NULL
);

-- What was scheduled, in kWh, for slots that had passed when their offer was replaced or withdrawn.
CREATE TABLE elapsed (
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    slot BIGINT NOT NULL,
    location TEXT NOT NULL,
    energy DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, id, slot)
);

-- Aggregator

CREATE TABLE macro_offers (
    number BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

CREATE TABLE rounds (
    number BIGINT PRIMARY KEY,
    body TEXT NOT NULL
);

-- Market

CREATE TABLE prices (
    slot BIGINT PRIMARY KEY,
    price DOUBLE PRECISION NOT NULL
);

-- Agent

CREATE TABLE devices (
    number BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (id, owner)
);
CREATE INDEX devices_by_owner ON devices (owner, number);
