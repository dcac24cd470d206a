-- About when the stream last started or had a reading, or at a decryptor was last in a query.
ALTER TABLE streams ADD COLUMN active_at bigint NOT NULL DEFAULT extract(epoch FROM now());
