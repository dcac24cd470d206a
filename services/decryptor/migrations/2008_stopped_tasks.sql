-- The stream tasks whose queries this server no longer answers. Deleting a row would give an
-- aggregator that was caught cheating another guess.
CREATE TABLE stopped_tasks (
    task  bytea PRIMARY KEY,
    cause text  NOT NULL
);
