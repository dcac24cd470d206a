-- The last day's offers of oblivious transfers. Each serves one request, and counts against a quota.
CREATE TABLE gate_offers (
    nonce      bytea PRIMARY KEY,
    population integer NOT NULL REFERENCES populations,
    offered_at bigint  NOT NULL,
    is_used    boolean NOT NULL DEFAULT false
);
CREATE INDEX gate_offers_recent ON gate_offers (population, offered_at);
