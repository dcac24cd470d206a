-- The ledger: one release for each task and round, ever. Its key is the very bytes that are hashed
-- into the round's bases. Deleting a row would let an aggregator compare two sets.
CREATE TABLE releases (
    task         bytea   NOT NULL,
    round        bytea   NOT NULL,
    population   integer NOT NULL REFERENCES populations,
    slot_set     bytea   NOT NULL, -- its digest
    participants bigint  NOT NULL,
    release      bytea   NOT NULL,
    released_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (task, round)
);

-- The sum of the shares of 65,536 slots, so that a release costs time for its dropouts alone.
CREATE TABLE block_sums (
    population integer NOT NULL REFERENCES populations,
    block      integer NOT NULL,
    key_sum    bytea   NOT NULL,
    PRIMARY KEY (population, block)
);

-- A release looks for repeated identities among these few rows, and not in the whole roster.
CREATE INDEX later_slots ON slots (population) INCLUDE (slot, first_slot) WHERE slot <> first_slot;
