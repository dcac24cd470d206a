-- The identities that are barred from a task's cohorts, each with the round in which it was caught.
CREATE TABLE cohort_bars (
    task     integer NOT NULL REFERENCES tasks,
    identity bigint  NOT NULL,
    slot     bigint  NOT NULL,
    round    bigint  NOT NULL,
    fault    text    NOT NULL,
    PRIMARY KEY (task, identity)
);
CREATE INDEX cohort_bars_round ON cohort_bars (round);
