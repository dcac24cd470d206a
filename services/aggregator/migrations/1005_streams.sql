-- Intake holds its task's row shared, and whatever closes a window holds that row exclusively. So a
-- batch commits wholly before the close, or sees it.
CREATE TABLE stream_windows (
    index     bigint  NOT NULL,
    kept_from bigint,           -- when retention starts: at its end, or with numbered ticks at its first query
    task      integer NOT NULL REFERENCES tasks,
    is_closed boolean NOT NULL DEFAULT false,
    is_purged boolean NOT NULL DEFAULT false,
    PRIMARY KEY (task, index)
);
CREATE INDEX stream_windows_kept ON stream_windows (kept_from) WHERE NOT is_purged;

-- The sum of one stream's readings in one window. Each reading rewrites it, so pages leave room.
CREATE TABLE stream_sums (
    window_index bigint  NOT NULL,
    slot         bigint  NOT NULL,
    task         integer NOT NULL,
    readings     bytea   NOT NULL, -- heli.v1.StreamReadings
    PRIMARY KEY (task, window_index, slot)
) WITH (fillfactor = 80);
