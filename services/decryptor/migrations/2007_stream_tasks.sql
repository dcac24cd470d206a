-- The stream tasks whose queries this server no longer answers. Deleting a row would give an
-- aggregator that was caught cheating another guess.
CREATE TABLE stopped_tasks (
    task  bytea PRIMARY KEY,
    cause text  NOT NULL
);

-- When a query of the task was last answered, and the tick after its windows. A stream of an exact task
-- is idle only up to then, and only if it was on that query's roster.
ALTER TABLE stream_counts ADD COLUMN queried_at bigint NOT NULL DEFAULT 0, ADD COLUMN queried_end bigint NOT NULL DEFAULT 0;
