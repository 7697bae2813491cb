-- Market

-- The sums of all jobs in each slot, in watt-hours, kept up to date as jobs come and go.
CREATE TABLE job_sums (
    slot BIGINT PRIMARY KEY,
    scheduled BIGINT NOT NULL,
    unmanaged BIGINT NOT NULL
);
