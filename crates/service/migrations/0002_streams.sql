-- This server's key for each stream. A task goes by its digest, since a decryptor stores no tasks.
CREATE TABLE streams (
    slot       bigint  NOT NULL,
    first_tick bigint  NOT NULL,
    task       bytea   NOT NULL,
    identity   bytea   NOT NULL,
    request    bytea   NOT NULL, -- the digest of what the device signed
    key        bytea   NOT NULL, -- sealed
    PRIMARY KEY (task, slot)
);
CREATE INDEX streams_identity ON streams (task, identity) INCLUDE (first_tick);

-- For the quotas, which so read no keys.
CREATE TABLE stream_counts (
    population integer NOT NULL REFERENCES populations,
    task       bytea   NOT NULL,
    streams    bigint  NOT NULL,
    PRIMARY KEY (population, task)
);

-- The groups that have been asked for. No two rows of a task share a cell of a window. Deleting a
-- row would let two totals be compared.
CREATE TABLE stream_ledger (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    first_window bigint    NOT NULL,
    last_window  bigint    NOT NULL,
    task         bytea     NOT NULL,
    cells        integer[] NOT NULL,
    readings     bytea     NOT NULL, -- at the decryptor, their digest
    answer       bytea               -- at the aggregator, heli.v1.StreamGroup
);
CREATE INDEX stream_ledger_windows ON stream_ledger (task, last_window);
