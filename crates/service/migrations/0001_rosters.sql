-- What both services store, each in its own database. A service's own migrations are numbered
-- from 1001 (aggregator) or 2001 (decryptor), and may depend on these, never the other way.

CREATE TABLE server (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    signing_key bytea NOT NULL
);

CREATE TABLE populations (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text  NOT NULL UNIQUE,
    digest     bytea NOT NULL UNIQUE,
    descriptor bytea NOT NULL, -- heli.v1.Descriptor
    settings   bytea NOT NULL, -- heli.v1.PopulationSettings
    secret     bytea NOT NULL  -- every share and report key is derived from it
);

-- Each batch of joining clients locks and rewrites its row. The row is kept apart from the
-- population's, and its page half empty, so that the new version fits beside the old.
CREATE TABLE rosters (
    population integer PRIMARY KEY REFERENCES populations,
    next_slot  bigint NOT NULL DEFAULT 0,
    size       bigint NOT NULL DEFAULT 0 -- identities
) WITH (fillfactor = 50);

-- Rows are never changed or deleted. There is no foreign key, which would cost a look-up a row.
CREATE TABLE slots (
    slot       bigint  NOT NULL,
    first_slot bigint  NOT NULL, -- of the same identity, so it serves as the identity's number
    population integer NOT NULL,
    identity   bytea   NOT NULL, -- a hash of the subject, keyed by the population's secret
    device_key bytea   NOT NULL,
    commitment bytea,            -- at the aggregator, K for the client's whole key
    PRIMARY KEY (population, slot),
    UNIQUE (identity, device_key)
);
