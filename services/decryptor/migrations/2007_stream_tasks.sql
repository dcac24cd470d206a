-- The stream tasks whose queries this server no longer answers. Deleting a row would give an
-- aggregator that was caught cheating another guess.
CREATE TABLE stopped_tasks (
    task  bytea PRIMARY KEY,
    cause text  NOT NULL
);

-- When a query of the task was last answered. A stream of an exact task is idle only up to then.
ALTER TABLE stream_counts ADD COLUMN queried_at bigint NOT NULL DEFAULT 0;
