-- What the view below shows of an answered group. The aggregator works it out from the group's cells
-- and its answer, for older answers too.
ALTER TABLE stream_ledger ADD COLUMN series text, ADD COLUMN figures jsonb;
CREATE INDEX stream_ledger_to_tabulate ON stream_ledger (id) WHERE answer IS NOT NULL AND series IS NULL;

-- A view of docs/sql.md, under the same rules as the others.
CREATE VIEW heli_stream_totals WITH (security_barrier) AS
    SELECT r.population, r.name AS task, r.version, series, first_window, last_window,
        to_timestamp(f.starts_at) AS starts_at, to_timestamp(f.ends_at) AS ends_at, participants, left_out,
        sum, raw, noise_stddev, ("interval"->>0)::numeric AS low, ("interval"->>1)::numeric AS high, count, withheld
    FROM readable_tasks r JOIN tasks t ON t.id = r.id JOIN stream_ledger l ON l.task = t.digest,
        jsonb_to_record(l.figures) AS f (
            starts_at bigint, ends_at bigint, participants bigint, left_out bigint,
            sum numeric, raw bigint, noise_stddev double precision, "interval" jsonb, count bigint, withheld text
        )
    WHERE series IS NOT NULL OFFSET 0;

GRANT SELECT ON heli_stream_totals TO PUBLIC;
