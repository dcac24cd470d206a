-- It has a row once the operator has published terms. Applications lock it, so they are decided one at a time.
CREATE TABLE terms (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    terms    bytea NOT NULL -- heli.v1.Terms
);

CREATE TABLE invitations (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash       bytea  NOT NULL UNIQUE, -- of its code
    invitee    text   NOT NULL,
    expires_at bigint NOT NULL,
    claimed_by bytea                   -- the key of the aggregator that first applied with it
);

-- A row is never changed but for its decision. An application that differs gets a new id, so that
-- the operator approves exactly what was shown.
CREATE TABLE applications (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    population  bytea   NOT NULL UNIQUE, -- its id
    application bytea   NOT NULL,        -- heli.v1.PopulationApplication
    invitation  bigint  UNIQUE REFERENCES invitations,
    state       integer NOT NULL,        -- heli.v1.ApplicationState
    reply       text    NOT NULL DEFAULT '',
    received_at bigint  NOT NULL
);
CREATE INDEX applications_state ON applications (state, id);
