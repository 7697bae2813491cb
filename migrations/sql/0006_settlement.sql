-- Aggregator

-- `since` is when the offer came, and `begins` the first moment at which it could draw energy. The market has yet to
-- hear of its schedule while `nominated` differs from `revision`. An agent leaves `begins` null.
ALTER TABLE offers ADD COLUMN since BIGINT;
ALTER TABLE offers ADD COLUMN begins BIGINT;
ALTER TABLE offers ADD COLUMN nominated BIGINT NOT NULL DEFAULT 0;
CREATE INDEX offers_to_nominate ON offers (begins) WHERE begins IS NOT NULL AND nominated <> revision;

-- Offers that were replaced or withdrawn after they could have begun, until the market has heard of that.
CREATE TABLE ended_offers (
    number BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    location TEXT NOT NULL,
    device TEXT,
    body BYTEA NOT NULL,
    schedule TEXT NOT NULL,
    revision BIGINT NOT NULL,
    since BIGINT NOT NULL,
    ended BIGINT NOT NULL
);

-- Market. `starts`, `ends` and `slot` count slots, and `day` counts dates in the market's time zone, all from 1970.

-- `job` is what settling reads, and `history` the nominations that it was made from. Both are compressed JSON.
CREATE TABLE jobs (
    number BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    offer TEXT NOT NULL,
    device TEXT NOT NULL,
    starts BIGINT NOT NULL,
    ends BIGINT NOT NULL,
    job BYTEA NOT NULL,
    history BYTEA NOT NULL
);
CREATE INDEX jobs_by_owner ON jobs (owner, ends, starts);
CREATE INDEX jobs_by_offer ON jobs (owner, offer, ends);
CREATE INDEX jobs_by_device ON jobs (owner, device, ends);

-- The bills that must be worked out, once their day is over. `changes` shows whether more has come meanwhile.
CREATE TABLE unsettled (
    owner TEXT NOT NULL,
    day BIGINT NOT NULL,
    changes BIGINT NOT NULL,
    PRIMARY KEY (owner, day)
);

-- The outside prices that bills rest on. An estimate is null.
CREATE TABLE billed_prices (
    slot BIGINT PRIMARY KEY,
    price DOUBLE PRECISION
);

-- Rows are only ever added. Those of one owner and day add up to its bill.
CREATE TABLE ledger (
    number BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    day BIGINT NOT NULL,
    posted BIGINT NOT NULL,
    corrects BIGINT NOT NULL,
    figures TEXT NOT NULL,
    postings TEXT NOT NULL
);
CREATE INDEX ledger_by_owner ON ledger (owner, day);
CREATE INDEX ledger_by_day ON ledger (day);

-- The sums of the ledger's postings, in millionths of the currency.
CREATE TABLE balances (
    account TEXT NOT NULL,
    day BIGINT NOT NULL,
    item TEXT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (account, day, item)
);
