-- In a checked task, the commitment to the sum. It is null once a proof for this window has failed.
ALTER TABLE stream_sums ADD COLUMN commitment bytea;

-- The devices whose readings a query has left out, because their keys, tags or proofs were wrong.
CREATE TABLE stream_faults (
    first_window bigint  NOT NULL,
    last_window  bigint  NOT NULL,
    slot         bigint  NOT NULL,
    task         integer NOT NULL REFERENCES tasks,
    fault        integer NOT NULL, -- heli.v1.Fault
    PRIMARY KEY (task, first_window, last_window, slot)
);
