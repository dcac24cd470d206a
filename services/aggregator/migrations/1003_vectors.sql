-- One row for each chunk of each batch's sum, written in the transaction that stores its
-- `partial_sums` row. No single upload is stored, and publishing deletes these.
CREATE TABLE vector_sums (
    round bigint  NOT NULL,
    chunk integer NOT NULL,
    sum   bytea   NOT NULL
);
CREATE INDEX vector_sums_round ON vector_sums (round);
ALTER TABLE vector_sums ALTER sum SET STORAGE EXTERNAL;

CREATE TABLE vector_totals (
    round  bigint  NOT NULL,
    page   integer NOT NULL,
    totals bytea   NOT NULL, -- heli.v1.GetVectorTotalsResponse
    PRIMARY KEY (round, page)
);
ALTER TABLE vector_totals ALTER totals SET STORAGE EXTERNAL;
