ALTER TABLE stream_sums RENAME COLUMN slot TO stream;
