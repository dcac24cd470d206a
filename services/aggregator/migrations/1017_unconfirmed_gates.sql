-- A gate's last request, from before it is sent until the decryptor has confirmed it. Meanwhile the
-- task has no other gate. Deleting a row would give a decryptor that has cheated another guess.
CREATE TABLE unconfirmed_gates (
    task     integer PRIMARY KEY REFERENCES tasks,
    request  bytea NOT NULL, -- heli.v1.ConfirmGateRequest
    expected bytea NOT NULL
);

-- The digest of the readings on which the decryptor has been given this server's counter for the group.
ALTER TABLE stream_ledger ADD COLUMN counted bytea;
