-- A device starts another stream when its attributes change. A stream's id has the device's slot in
-- its low 32 bits, and above them how many streams the device had started before.
ALTER TABLE streams RENAME COLUMN slot TO id;

-- What the two servers' keys of a stream agree on. Streams from before this column have an empty one.
ALTER TABLE streams ADD COLUMN fingerprint bytea NOT NULL DEFAULT '';
