-- The identities that are barred from a task's cohorts, each with the round in which it was caught.
CREATE TABLE cohort_bars (
    task     integer NOT NULL REFERENCES tasks,
    identity bytea   NOT NULL, -- as in `slots`, which outlasts the retirement of its devices
    slot     bigint  NOT NULL,
    round    bigint  NOT NULL,
    fault    text    NOT NULL,
    PRIMARY KEY (task, identity)
);
CREATE INDEX cohort_bars_round ON cohort_bars (round);

-- Both are 0 in a task of edition 1.
ALTER TABLE cohorts
    ADD population   bigint NOT NULL DEFAULT 0, -- the size that its roster states
    ADD certified_at bigint NOT NULL DEFAULT 0; -- when its oldest certificate was issued

-- Whether the last answer to a `share` stage began another, and the round's driver has yet to hear of that.
ALTER TABLE cohort_rounds ADD shares_again boolean NOT NULL DEFAULT false;
