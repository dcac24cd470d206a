-- What both services store, each in its own database. A service's own migrations are numbered
-- from 1001 (aggregator) or 2001 (decryptor), and may depend on these, never the other way.
--
-- Times that policy depends on are seconds since 1970, by the service's clock. "Sealed" columns
-- are encrypted with AES-GCM.

CREATE TABLE server (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    signing_key bytea NOT NULL, -- sealed
    home        text  NOT NULL, -- database_home(), when it was created or last recovered
    -- The row's own xmin, until a restore into this very table writes the row anew.
    written_by  xid   NOT NULL DEFAULT pg_current_xact_id()::xid
);

-- Changes when the data is loaded from a dump, and when the server is recovered to a point in
-- time or promoted, which starts a new timeline.
CREATE FUNCTION database_home() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws('/', system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
        (SELECT oid FROM pg_database WHERE datname = current_database()), 'server'::regclass::oid)
    FROM pg_control_system()
$$;

CREATE FUNCTION was_restored() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
    RETURN NOT EXISTS (SELECT FROM server WHERE home = database_home() AND written_by = xmin);
END $$;

CREATE TABLE populations (
    id            integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name          text  NOT NULL UNIQUE,
    digest        bytea NOT NULL UNIQUE,
    descriptor    bytea NOT NULL, -- heli.v1.Descriptor
    settings      bytea NOT NULL, -- heli.v1.PopulationSettings
    secret        bytea NOT NULL, -- sealed; every share and report key is derived from it
    release_token bytea,          -- sealed, at the aggregator: a line for each decryptor

    -- The issuer's keys as discovery last found them, kept to outlive its outages.
    found_keys     text,
    keys_found_at  bigint NOT NULL DEFAULT 0,
    keys_sought_at bigint NOT NULL DEFAULT 0
);

CREATE TABLE tokens (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    population integer NOT NULL REFERENCES populations,
    scope      integer NOT NULL, -- heli.v1.Scope
    hash       bytea   NOT NULL UNIQUE,
    created_at bigint  NOT NULL,
    expires_at bigint
);
CREATE INDEX tokens_population ON tokens (population);

-- Each batch of joining clients locks and rewrites its row. The row is kept apart from the
-- population's, and its page half empty, so that the new version fits beside the old.
CREATE TABLE rosters (
    population   integer PRIMARY KEY REFERENCES populations,
    is_assigner  boolean NOT NULL, -- whether this server is the first decryptor
    next_slot    bigint NOT NULL DEFAULT 0,
    devices      bigint NOT NULL DEFAULT 0,
    identities   bigint NOT NULL DEFAULT 0, -- the revoked included
    grown_at     bigint NOT NULL DEFAULT 0, -- never goes back, whatever replicas' clocks say
    recovered_at bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- So that a roster's size at a round's end is one look-up.
CREATE TABLE roster_history (
    population integer NOT NULL,
    at         bigint  NOT NULL,
    identities bigint  NOT NULL,
    PRIMARY KEY (population, at)
);

-- Rows are never changed or deleted. There is no foreign key, which would cost a look-up a row.
CREATE TABLE slots (
    slot       bigint  NOT NULL,
    first_slot bigint  NOT NULL, -- of the same identity, so it serves as the identity's number
    joined_at  bigint  NOT NULL,
    epoch      bigint  NOT NULL, -- rosters.recovered_at, when it was bound
    population integer NOT NULL,
    weight     integer NOT NULL DEFAULT 1, -- unsigned; from the credential
    identity   bytea   NOT NULL, -- a hash of the subject, keyed by the population's secret
    device_key bytea   NOT NULL,
    commitment bytea,            -- at the aggregator, K for the client's whole key
    tickets    bytea,            -- at the aggregator, to show whose share is which
    PRIMARY KEY (population, slot),
    UNIQUE (identity, device_key)
);
-- A weighted round reads these rows, and no others.
CREATE INDEX heavy_slots ON slots (population, slot) INCLUDE (weight) WHERE weight <> 1;
-- The slots that were bound after a recovery, whose shares are of that recovery's epoch.
CREATE INDEX later_epochs ON slots (population, epoch) INCLUDE (slot) WHERE epoch <> 0;

CREATE TABLE revocations (
    identity   bytea PRIMARY KEY,
    population integer NOT NULL REFERENCES populations,
    joined_at  bigint -- NULL if it never joined
);
CREATE INDEX revocations_population ON revocations (population, joined_at);

-- The identities of population $1 that joined before $2, or at all if that is NULL, and are not revoked.
CREATE FUNCTION roster_size(integer, bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    before bigint := coalesce($2, 9223372036854775807);
BEGIN
    RETURN coalesce(
        (SELECT identities FROM roster_history WHERE population = $1 AND at < before ORDER BY at DESC LIMIT 1), 0
    ) - (SELECT count(*) FROM revocations WHERE population = $1 AND joined_at < before);
END $$;
