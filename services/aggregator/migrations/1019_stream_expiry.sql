-- A task keeps its row here until its decryptor has deleted its keys too. Earlier releases told it nothing.
ALTER TABLE stream_counts ADD COLUMN swept_at bigint NOT NULL DEFAULT 0;
INSERT INTO stream_counts (population, task, streams)
    SELECT population, digest, 0 FROM tasks WHERE ended_at IS NOT NULL AND definition LIKE E'%\n[stream]\n%'
    ON CONFLICT DO NOTHING;

-- The streams whose keys this server has deleted, and the decryptor has not yet.
CREATE TABLE expired_streams (
    id   bigint NOT NULL,
    task bytea  NOT NULL,
    PRIMARY KEY (task, id)
);
