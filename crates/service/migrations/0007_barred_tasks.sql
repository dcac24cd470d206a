-- For a task with `rounds`, a release that a restore has lost still counts as one of them.
ALTER TABLE barred_rounds ADD COLUMN task bytea;
