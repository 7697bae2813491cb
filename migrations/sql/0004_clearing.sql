-- Market

-- Plain bids. A changed bid gets a new number, so that the result for the old one cannot reach it.
-- `energy` and `accepted` are in kWh and never negative. `local_price` is null until a clearing has seen the bid.
CREATE TABLE bids (
    number BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    slot BIGINT NOT NULL,
    location TEXT NOT NULL,
    buys BIGINT NOT NULL,
    energy DOUBLE PRECISION NOT NULL,
    price DOUBLE PRECISION NOT NULL,
    accepted DOUBLE PRECISION NOT NULL,
    local_price DOUBLE PRECISION,
    UNIQUE (owner, id, slot)
);
CREATE INDEX bids_by_slot ON bids (slot, owner);
CREATE INDEX bids_by_owner ON bids (owner, number);

-- The macro offers that each trader last sent, and what they were awarded. Both are compressed JSON.
-- `last_start` is the latest slot in which one of the schedules starts, and `address` where the trader last called from.
CREATE TABLE books (
    trader TEXT PRIMARY KEY,
    by_invitation BIGINT NOT NULL,
    address TEXT,
    last_start BIGINT NOT NULL,
    offers BYTEA NOT NULL,
    award BYTEA NOT NULL
);

-- How a slot's local prices depart from the outside price plus fees. Most slots have no row.
CREATE TABLE local_prices (
    slot BIGINT PRIMARY KEY,
    body TEXT NOT NULL
);

-- The grids that have been replaced, each for the slots before `ends` that no earlier one covers.
CREATE TABLE past_grids (
    ends BIGINT PRIMARY KEY,
    body TEXT NOT NULL
);

-- Limits that the grid operator has lowered until the slot `ends`.
CREATE TABLE curtailments (
    number BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    ends BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX curtailments_by_end ON curtailments (ends);

-- `mark` counts the bytes that have been kept before this one, so that the oldest can be dropped.
CREATE TABLE clearings (
    number BIGINT PRIMARY KEY,
    cleared BIGINT NOT NULL,
    mark BIGINT NOT NULL,
    summary TEXT NOT NULL
);

-- Compressed JSON. Part 0 is the result, part 1 the inputs, and each further part one trader's macro offers.
CREATE TABLE clearing_parts (
    clearing BIGINT NOT NULL,
    part BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (clearing, part)
);
