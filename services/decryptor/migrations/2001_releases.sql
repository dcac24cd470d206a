-- The ledger: one release for each task and round, ever. Its key is the very bytes that are hashed
-- into the round's bases. Deleting a row would let an aggregator compare two sets.
CREATE TABLE releases (
    task         bytea   NOT NULL,
    round        bytea   NOT NULL,
    population   integer NOT NULL REFERENCES populations,
    slot_set     bytea   NOT NULL, -- its digest
    participants bigint  NOT NULL,
    release      bytea   NOT NULL, -- heli.v1.ReleaseResponse
    released_at  bigint  NOT NULL,
    PRIMARY KEY (task, round)
);
CREATE INDEX releases_recent ON releases (population, released_at);

-- The last attempt at a round that was refused as too small, kept for a day. The aggregator has
-- reopened the round, so a late copy of that request must not succeed after a revocation has
-- shrunk the roster.
CREATE TABLE refused_attempts (
    task       bytea   NOT NULL,
    round      bytea   NOT NULL,
    population integer NOT NULL REFERENCES populations,
    attempt    bigint  NOT NULL,
    refused_at bigint  NOT NULL,
    PRIMARY KEY (task, round)
);
CREATE INDEX refused_attempts_recent ON refused_attempts (population, refused_at);

-- The sum of the shares of 65,536 slots, so that a release costs time for its dropouts alone.
CREATE TABLE block_sums (
    population integer NOT NULL REFERENCES populations,
    block      integer NOT NULL,
    key_sum    bytea   NOT NULL, -- sealed
    PRIMARY KEY (population, block)
);

-- Slots that a recovery passed over. They may have been given to clients whom the restore forgot.
CREATE TABLE skipped_slots (
    population integer NOT NULL REFERENCES populations,
    first      bigint  NOT NULL,
    count      bigint  NOT NULL,
    PRIMARY KEY (population, first)
);

-- A release looks for repeated identities among these few rows, and not in the whole roster.
CREATE INDEX later_slots ON slots (population) INCLUDE (slot, first_slot) WHERE slot <> first_slot;

-- A further decryptor's slots have gaps, which a set must not be padded with. A release reads
-- these bitmaps, and not the whole roster. Within a byte, the lowest bit is the lowest slot.
CREATE TABLE bound_slots (
    population integer   NOT NULL,
    first      bigint    NOT NULL,
    bits       bit(4096) NOT NULL,
    PRIMARY KEY (population, first)
) WITH (fillfactor = 50);

CREATE FUNCTION mark_bound_slots() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO bound_slots
    SELECT population, slot - slot % 4096, bit_or(set_bit(0::bit(4096), (slot % 4096)::integer # 7, 1))
    FROM added JOIN rosters USING (population) WHERE NOT is_assigner GROUP BY 1, 2
    ON CONFLICT (population, first) DO UPDATE SET bits = bound_slots.bits | excluded.bits;
    RETURN NULL;
END $$;

CREATE TRIGGER mark_bound_slots AFTER INSERT ON slots REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION mark_bound_slots();

-- The last checkpoint of each population's log that this server signed.
CREATE TABLE checkpoints (
    population integer PRIMARY KEY REFERENCES populations,
    size       bigint NOT NULL,
    root       bytea  NOT NULL
);
