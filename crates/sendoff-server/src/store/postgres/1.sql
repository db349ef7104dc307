-- Times are milliseconds since the Unix epoch.

CREATE TABLE sendoff_server_state (
    id           BIGINT PRIMARY KEY CHECK (id = 1),
    format       BIGINT NOT NULL,
    -- A key first sent at or before this time may have been pruned.
    pruned_until BIGINT NOT NULL
);
INSERT INTO sendoff_server_state VALUES (1, 1, -9223372036854775807);

CREATE TABLE sendoff_server_keys (
    tenant      TEXT COLLATE "C" NOT NULL,
    key         TEXT COLLATE "C" NOT NULL,
    fingerprint BYTEA NOT NULL CHECK (length(fingerprint) = 32),
    created_at  BIGINT NOT NULL,
    status      BIGINT NOT NULL CHECK (status BETWEEN 200 AND 299),
    headers     BYTEA NOT NULL,
    body        BYTEA NOT NULL,
    -- The key leads: the client's keys ascend with time, so all tenants write to the same few pages.
    PRIMARY KEY (key, tenant)
);
CREATE INDEX sendoff_server_keys_by_age ON sendoff_server_keys (created_at);

CREATE TABLE sendoff_inbox_topics (
    tenant   TEXT COLLATE "C" NOT NULL,
    topic    TEXT COLLATE "C" NOT NULL,
    last_seq BIGINT NOT NULL,
    PRIMARY KEY (tenant, topic)
);

CREATE TABLE sendoff_inbox (
    tenant      TEXT COLLATE "C" NOT NULL,
    topic       TEXT COLLATE "C" NOT NULL,
    seq         BIGINT NOT NULL CHECK (seq > 0),
    key         TEXT COLLATE "C" NOT NULL,
    received_at BIGINT NOT NULL,
    body        BYTEA NOT NULL,
    PRIMARY KEY (tenant, topic, seq)
);

-- A row without a token is a tombstone.
CREATE TABLE sendoff_server_push (
    installation   TEXT COLLATE "C" NOT NULL,
    provider       TEXT COLLATE "C" NOT NULL,
    secret_hash    BYTEA NOT NULL,
    counter        BIGINT NOT NULL,
    updated_at     BIGINT NOT NULL,
    tenant         TEXT COLLATE "C",
    token          TEXT,
    token_hash     BYTEA,
    priority       BIGINT NOT NULL DEFAULT 0,
    -- What the fleet's figures already include.
    counted_series BIGINT NOT NULL DEFAULT 0,
    counted_failed BIGINT NOT NULL DEFAULT 0,
    -- Numbers the tombstones of what was never bound, which anyone can leave.
    stray          BIGINT,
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

-- Takes the key's lock if it is free, and then looks for the key, in one round trip. These must be
-- two statements: the second needs a snapshot that is younger than the lock. It answers one word,
-- because a function that answers a row costs every first request half as much again.
CREATE FUNCTION sendoff_server_claim(its_tenant TEXT, its_key TEXT, limit_ms TEXT)
RETURNS TEXT LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended(
        its_key, hashtextextended(its_tenant, 'sendoff_server_keys'::regclass::oid::bigint)))
    THEN
        RETURN 'busy';
    END IF;
    -- For this transaction only: neither a runaway statement nor a frozen replica keeps the lock.
    limit_ms := set_config('statement_timeout', limit_ms, true);
    limit_ms := set_config('idle_in_transaction_session_timeout', limit_ms, true);
    PERFORM FROM sendoff_server_keys WHERE key = its_key AND tenant = its_tenant;
    RETURN CASE WHEN FOUND THEN 'known' ELSE 'new' END;
END
$$;
