CREATE TABLE tasks (
    id            integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    population    integer NOT NULL REFERENCES populations,
    name          text    NOT NULL,
    digest        bytea   NOT NULL UNIQUE,
    definition    text    NOT NULL, -- TOML
    next_round_at bigint,           -- when a scheduled task's next round opens
    ended_at      bigint,
    UNIQUE (population, name)
);
CREATE INDEX tasks_due ON tasks (next_round_at) WHERE ended_at IS NULL;

CREATE TYPE round_state AS ENUM ('open', 'frozen', 'released', 'published', 'abandoned');

-- Ingest never writes here. It holds the advisory lock numbered `id` shared, and a close takes
-- that lock exclusively, so a batch commits wholly before the freeze or sees it.
CREATE TABLE rounds (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task         integer     NOT NULL REFERENCES tasks,
    name         text        NOT NULL,
    state        round_state NOT NULL DEFAULT 'open',
    opened_by    bigint,                     -- the identity whose report opened it
    attempt      integer NOT NULL DEFAULT 0, -- counts freezes, so that stale work changes nothing
    ends_at      bigint  NOT NULL,           -- it is not released before this
    closes_at    bigint,                     -- when a scheduled round freezes by itself
    changed_at   bigint  NOT NULL,           -- when it reached its state
    is_purged    boolean NOT NULL DEFAULT false,

    -- From the freeze on.
    participants bigint,
    roster       bigint,
    slot_set     bytea, -- committed before the decryptor hears of it
    sum          bytea,
    chunks       bigint, -- if it is audited: the size and the root of its tree of reports
    chunks_root  bytea,
    releases     bytea[], -- heli.v1.ReleaseResponse, from each decryptor, and in an audited round its own
    weight       bigint,
    totals       bigint[],
    sealed_totals bytea,  -- in their place, for a collector
    log_index    bigint,  -- of its entry, if it is audited

    -- When a replica should next work on it. One that is working keeps moving this ahead.
    due_at       timestamptz,
    failures     integer NOT NULL DEFAULT 0,
    last_error   text,

    UNIQUE (task, name)
);
CREATE INDEX rounds_newest ON rounds (task, id);
CREATE INDEX rounds_open ON rounds (task, opened_by) WHERE state = 'open';
CREATE INDEX rounds_unpurged ON rounds (state, changed_at) WHERE NOT is_purged AND log_index IS NULL;
CREATE INDEX rounds_due ON rounds (due_at) WHERE due_at IS NOT NULL;

-- One row for each identity that has had its turn, and one partition for each round.
CREATE TABLE reports (
    round      bigint NOT NULL,
    identity   bigint NOT NULL, -- slots.first_slot
    slot       bigint NOT NULL,
    ciphertext bytea,           -- with its proof if audited; NULL if that failed, which keeps the identity out
    PRIMARY KEY (round, identity)
) PARTITION BY LIST (round);
-- Ciphertexts look random, so trying to compress them only costs time.
ALTER TABLE reports ALTER ciphertext SET STORAGE EXTERNAL;

-- One row for each batch, written in the transaction that stores its reports.
CREATE TABLE partial_sums (
    round        bigint  NOT NULL,
    participants integer NOT NULL,
    slots        bytea   NOT NULL,
    sum          bytea   NOT NULL
);
CREATE INDEX partial_sums_round ON partial_sums (round);

-- What became of the reports that did not add to a round.
CREATE TABLE round_counts (
    round   bigint NOT NULL,
    outcome text   NOT NULL, -- the name of a reason, or 'repeat'
    count   bigint NOT NULL,
    PRIMARY KEY (round, outcome)
) WITH (fillfactor = 70);
