-- Each figure of each published round with metrics, for the views below. The aggregator works them
-- out from the round's totals soon after it publishes, and again when the round's late part is in.
CREATE TABLE figures (
    round        bigint  NOT NULL,
    position     integer NOT NULL,
    metric       text    NOT NULL,
    group_1      text,
    group_2      text,
    group_3      text,
    field        text    NOT NULL,
    label        text,
    value        numeric,
    noise_stddev double precision,
    low          double precision,
    high         double precision,
    undefined    text,
    PRIMARY KEY (round, position)
);
ALTER TABLE rounds ADD COLUMN is_tabulated boolean NOT NULL DEFAULT false;
CREATE INDEX rounds_to_tabulate ON rounds (id) WHERE state = 'published' AND NOT is_tabulated;

-- The tasks that the caller may read. A population's readers are the members of the role that is named
-- after its id. So the service needs no right to make roles, and a dump names none.
CREATE VIEW readable_tasks AS
    SELECT t.id, p.name AS population, t.name, t.version, t.definition, t.ended_at, t.late
    FROM pg_roles reader
    JOIN populations p ON reader.rolname = 'heli_' || encode(substring(p.digest FOR 12), 'hex')
    JOIN tasks t ON t.population = p.id
    WHERE pg_has_role(reader.oid, 'USAGE');

-- Those tasks' rounds, each with its late part added. A scheduled round's name is the index of its period.
CREATE VIEW readable_rounds AS
    SELECT r.id, t.population, t.name AS task, t.version, r.name AS round, r.state::text,
        CASE WHEN r.closes_at IS NOT NULL
            THEN to_timestamp(r.ends_at - r.ends_at / (split_part(r.name, '.', 1)::bigint + 1)) END AS starts_at,
        CASE WHEN r.closes_at IS NOT NULL THEN to_timestamp(r.ends_at) END AS ends_at,
        r.participants + coalesce(l.participants, 0) AS participants,
        coalesce(l.participants, 0) AS late_participants,
        CASE WHEN r.roster IS NOT NULL THEN greatest(
            r.roster - (r.participants - r.off_roster) - coalesce(l.participants - l.off_roster, 0), 0
        ) END AS dropouts,
        r.weight + coalesce(l.weight, 0) AS weight
    FROM readable_tasks t
    JOIN rounds r ON r.task = t.id AND NOT (t.late > 0 AND r.name LIKE '%.late')
    LEFT JOIN rounds l ON t.late > 0 AND l.task = t.id AND l.name = r.name || '.late' AND l.state = 'published';

-- The three views of docs/sql.md. Later migrations may add columns to them, and must change none.
-- No condition of a reader's may be tried on rows that it cannot see, since EXPLAIN would count the matches.
-- The barrier alone lets plain comparisons through to the tables, and OFFSET 0 stops those too.
CREATE VIEW heli_tasks WITH (security_barrier) AS
    SELECT population, name AS task, version, definition, to_timestamp(ended_at) AS ended_at FROM readable_tasks OFFSET 0;

CREATE VIEW heli_rounds WITH (security_barrier) AS
    SELECT population, task, version, round, starts_at, ends_at, state, participants, late_participants, dropouts, weight
    FROM readable_rounds OFFSET 0;

CREATE VIEW heli_figures WITH (security_barrier) AS
    SELECT population, task, version, r.round, starts_at, participants, position, metric, group_1, group_2, group_3,
        field, label, value, noise_stddev, low, high, undefined
    FROM readable_rounds r JOIN figures f ON f.round = r.id OFFSET 0;

GRANT SELECT ON heli_tasks, heli_rounds, heli_figures TO PUBLIC;
