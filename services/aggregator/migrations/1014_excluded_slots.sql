-- The clients whose uploads of a vector failed their proofs, for the round's status to name.
CREATE TABLE excluded_slots (
    round bigint NOT NULL,
    slot  bigint NOT NULL,
    PRIMARY KEY (round, slot)
);
