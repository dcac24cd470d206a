-- A roster of clients who protect one another. With masks it serves one round.
CREATE TABLE cohorts (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    roster bytea, -- heli.v1.Roster, once it is gathered
    digest bytea,
    slots  bigint[] NOT NULL DEFAULT '{}', -- by position
    is_outgrown boolean NOT NULL DEFAULT false -- a newcomer has asked, and there is room
);
ALTER TABLE cohorts ALTER roster SET STORAGE EXTERNAL;

ALTER TABLE tasks
    ADD cohort      bigint REFERENCES cohorts ON DELETE SET NULL, -- the Joye-Libert cohort that its next round takes
    ADD last_number bigint NOT NULL DEFAULT 0;                    -- of its latest cohort round
CREATE INDEX tasks_cohort ON tasks (cohort) WHERE cohort IS NOT NULL;

-- Changed only under the round's advisory lock, and deleted once the round is finished.
CREATE TABLE cohort_rounds (
    round    bigint  PRIMARY KEY REFERENCES rounds,
    cohort   bigint  NOT NULL REFERENCES cohorts,
    number   bigint  NOT NULL,
    stage    integer NOT NULL, -- heli.v1.Stage
    deadline bigint  NOT NULL,
    awaited  bigint  NOT NULL, -- the stage ends early once so many have answered
    required bigint  NOT NULL  -- and fails at its deadline with fewer than these
);

-- Whoever has a row has answered the stage.
CREATE TABLE cohort_answers (
    cohort    bigint  NOT NULL REFERENCES cohorts ON DELETE CASCADE,
    number    bigint  NOT NULL, -- 0 for gathering and sharing, which belong to the cohort
    stage     integer NOT NULL,
    slot      bigint  NOT NULL,
    identity  bigint  NOT NULL,
    envelopes bytea   NOT NULL,
    body      bytea   NOT NULL, -- in gathering, heli.v1.Member
    PRIMARY KEY (cohort, number, stage, slot),
    UNIQUE (cohort, number, stage, identity)
);
-- Uncompressed, so that reading one recipient's envelope does not read them all.
ALTER TABLE cohort_answers ALTER envelopes SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL;

CREATE TABLE cohort_pieces (
    round   bigint  NOT NULL REFERENCES cohort_rounds ON DELETE CASCADE,
    stage   integer NOT NULL,
    slot    bigint  NOT NULL,
    index   integer NOT NULL,
    content bytea   NOT NULL,
    PRIMARY KEY (round, stage, slot, index)
);
ALTER TABLE cohort_pieces ALTER content SET STORAGE EXTERNAL;
