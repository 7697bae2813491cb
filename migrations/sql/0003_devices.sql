-- Agent

-- `memory` is what the agent knows of a device besides its description. `due` is when it must look at it again, and
-- `unsent` counts the changes that its controller has yet to acknowledge.
ALTER TABLE devices ADD COLUMN memory TEXT NOT NULL DEFAULT '{}';
ALTER TABLE devices ADD COLUMN due BIGINT;
ALTER TABLE devices ADD COLUMN unsent BIGINT NOT NULL DEFAULT 0;
CREATE INDEX devices_due ON devices (due) WHERE due IS NOT NULL;

-- A heat pump that had only a demand and a store becomes a thermal model with the same demand, in a band of 2 degrees.
UPDATE devices SET due = 0, body = REPLACE(
    REPLACE(REPLACE(body, '"storageKwh":0.0}', '"storageKwh":0.001}'), '"storageKwh":', '"capacityKwhPerK":'),
    '"demandKw":', '"cop":1,"lossKwPerK":0,"outsideC":10,"minC":20,"maxC":22,"useKw":');
DELETE FROM documents WHERE kind = 'offline';

CREATE TABLE device_readings (
    owner TEXT NOT NULL,
    device TEXT NOT NULL,
    start BIGINT NOT NULL,
    finish BIGINT NOT NULL,
    energy DOUBLE PRECISION NOT NULL,
    estimated BIGINT NOT NULL,
    unsent BIGINT NOT NULL,
    PRIMARY KEY (owner, device, start)
);
CREATE INDEX device_readings_unsent ON device_readings (finish) WHERE unsent > 0;
