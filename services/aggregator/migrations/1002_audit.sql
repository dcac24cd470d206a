-- A population's log. Appending locks this row.
CREATE TABLE logs (
    population integer PRIMARY KEY REFERENCES populations,
    size       bigint NOT NULL DEFAULT 0,

    witnessed  bigint NOT NULL DEFAULT 0, -- the size of `checkpoint`
    checkpoint bytea,                     -- heli.v1.Checkpoint, signed by every key holder
    due_at     timestamptz NOT NULL DEFAULT now(),
    failures   integer NOT NULL DEFAULT 0,
    last_error text
);
CREATE INDEX logs_unwitnessed ON logs (due_at) WHERE witnessed < size;

CREATE TABLE log_entries (
    population integer NOT NULL,
    index      bigint  NOT NULL,
    entry      bytea   NOT NULL, -- heli.v1.LogEntry
    PRIMARY KEY (population, index)
);

-- The hash of every complete subtree, so that a proof reads a logarithmic number of rows.
CREATE TABLE log_hashes (
    population integer NOT NULL,
    position   bigint  NOT NULL,
    hash       bytea   NOT NULL,
    PRIMARY KEY (population, position)
);

CREATE TABLE record_roots (
    task     integer NOT NULL REFERENCES tasks,
    identity bigint  NOT NULL, -- slots.first_slot
    slot     bigint  NOT NULL,
    root     bytea   NOT NULL,
    PRIMARY KEY (task, identity)
);

-- An audited round's reports by slot, in runs that are the leaves of its Merkle tree.
CREATE TABLE chunks (
    round      bigint NOT NULL,
    attempt    integer NOT NULL,
    index      bigint NOT NULL,
    first_slot bigint NOT NULL,
    listings   bytea  NOT NULL,
    path       bytea, -- to the root, so that a client's proof reads this row alone
    PRIMARY KEY (round, attempt, index),
    UNIQUE (round, attempt, first_slot)
);
