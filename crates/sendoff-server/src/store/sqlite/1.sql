-- Times are milliseconds since the Unix epoch.

CREATE TABLE sendoff_server_state (
    id           INTEGER PRIMARY KEY CHECK (id = 1),
    format       INTEGER NOT NULL,
    -- A key first sent at or before this time may have been pruned.
    pruned_until INTEGER NOT NULL
);
INSERT INTO sendoff_server_state VALUES (1, 1, -9223372036854775807);

CREATE TABLE sendoff_server_keys (
    tenant      TEXT NOT NULL,
    key         TEXT NOT NULL,
    fingerprint BLOB NOT NULL CHECK (length(fingerprint) = 32),
    created_at  INTEGER NOT NULL,
    status      INTEGER NOT NULL CHECK (status BETWEEN 200 AND 299),
    headers     BLOB NOT NULL,
    body        BLOB NOT NULL,
    -- The key leads: the client's keys ascend with time, so all tenants write to the same few pages.
    PRIMARY KEY (key, tenant)
);
CREATE INDEX sendoff_server_keys_by_age ON sendoff_server_keys (created_at);

CREATE TABLE sendoff_inbox_topics (
    tenant   TEXT NOT NULL,
    topic    TEXT NOT NULL,
    last_seq INTEGER NOT NULL,
    PRIMARY KEY (tenant, topic)
) WITHOUT ROWID;

CREATE TABLE sendoff_inbox (
    tenant      TEXT NOT NULL,
    topic       TEXT NOT NULL,
    seq         INTEGER NOT NULL CHECK (seq > 0),
    key         TEXT NOT NULL,
    received_at INTEGER NOT NULL,
    body        BLOB NOT NULL,
    PRIMARY KEY (tenant, topic, seq)
);

-- A row without a token is a tombstone.
CREATE TABLE sendoff_server_push (
    installation   TEXT NOT NULL,
    provider       TEXT NOT NULL,
    secret_hash    BLOB NOT NULL,
    counter        INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    tenant         TEXT,
    token          TEXT,
    token_hash     BLOB,
    priority       INTEGER NOT NULL DEFAULT 0,
    -- What the fleet's figures already include.
    counted_series INTEGER NOT NULL DEFAULT 0,
    counted_failed INTEGER NOT NULL DEFAULT 0,
    -- Numbers the tombstones of what was never bound, which anyone can leave.
    stray          INTEGER,
    PRIMARY KEY (installation, provider),
    CHECK ((tenant IS NULL) = (token IS NULL) AND (token IS NULL) = (token_hash IS NULL)),
    CHECK (stray IS NULL OR token IS NULL)
);
CREATE UNIQUE INDEX sendoff_server_push_by_token ON sendoff_server_push (provider, token_hash)
    WHERE token_hash IS NOT NULL;
CREATE INDEX sendoff_server_push_by_tenant ON sendoff_server_push (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX sendoff_server_push_bound ON sendoff_server_push (updated_at) WHERE token IS NOT NULL;
CREATE INDEX sendoff_server_push_tombstones ON sendoff_server_push (updated_at) WHERE token IS NULL;
CREATE INDEX sendoff_server_push_strays ON sendoff_server_push (stray) WHERE stray IS NOT NULL;
