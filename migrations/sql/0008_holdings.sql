-- Market

-- What an outside trader's position holds in a slot, as JSON in kWh by location. It is final once the gate has closed.
CREATE TABLE holdings (
    slot BIGINT NOT NULL,
    trader TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (slot, trader)
);
