ALTER TABLE tokens ADD COLUMN holder text NOT NULL DEFAULT '';

-- Each administrative call that changed something. Its row is written before the call begins, and
-- is deleted if the call is refused.
CREATE TABLE changes (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    made_at         bigint  NOT NULL,
    population      text    NOT NULL, -- its name, or '' for the whole server
    who             text    NOT NULL,
    address         text    NOT NULL,
    is_from_console boolean NOT NULL,
    what            text    NOT NULL,
    is_done         boolean NOT NULL DEFAULT false
);
CREATE INDEX changes_population ON changes (population, id);

-- A browser's sign-in to the console. Its cookie is the only copy of the key that opens its tokens.
CREATE TABLE sign_ins (
    hash       bytea PRIMARY KEY, -- of the cookie
    tokens     bytea  NOT NULL,   -- sealed
    started_at bigint NOT NULL,
    used_at    bigint NOT NULL
);
