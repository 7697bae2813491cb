-- Market

-- One owner's readings of one day, packed. `day` counts days since 1970, in UTC. It comes first in the key, so that
-- today's rows lie together however long the history is. `location` is where the owner was enrolled when the row was
-- made, and `version` is the counter `metered` at its last change.
CREATE TABLE metered (
    day BIGINT NOT NULL,
    owner TEXT NOT NULL,
    location TEXT NOT NULL,
    version BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (day, owner)
);

-- The highest version among a day's rows. Looking only at such days spares each change an index on the version.
CREATE TABLE metered_days (
    day BIGINT PRIMARY KEY,
    version BIGINT NOT NULL
);

-- The last day on which a device has a reading of each kind: where a restart finds its latest value.
CREATE TABLE meters (
    owner TEXT NOT NULL,
    device TEXT NOT NULL,
    kind BIGINT NOT NULL,
    day BIGINT NOT NULL,
    PRIMARY KEY (owner, device, kind)
);

-- What one owner's devices should draw on one day, packed as readings are.
CREATE TABLE scheduled (
    day BIGINT NOT NULL,
    owner TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (day, owner)
);

-- The alerts that hold. `name` is the rule with its subject, and `owner` is empty for an alert about a location.
CREATE TABLE alerts (
    number BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX alerts_by_owner ON alerts (owner, number);
