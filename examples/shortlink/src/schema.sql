CREATE TABLE IF NOT EXISTS users (
    name        TEXT PRIMARY KEY,
    daily_links INTEGER NOT NULL,
    password    TEXT NOT NULL DEFAULT (lower(hex(randomblob(12))))
);

CREATE TABLE IF NOT EXISTS links (
    code  TEXT PRIMARY KEY DEFAULT (lower(hex(randomblob(6)))),
    url   TEXT NOT NULL,
    owner TEXT NOT NULL REFERENCES users
);

-- Extra links for the day that holds `paid_at`. Instants are Unix seconds.
CREATE TABLE IF NOT EXISTS top_ups (
    payment TEXT PRIMARY KEY,
    user    TEXT NOT NULL REFERENCES users,
    links   INTEGER NOT NULL,
    paid_at INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS top_ups_by_user ON top_ups (user, paid_at);

-- What the settlement worker has recorded.
CREATE TABLE IF NOT EXISTS usage (
    user    TEXT NOT NULL REFERENCES users,
    day_end INTEGER NOT NULL,
    links   INTEGER NOT NULL,
    PRIMARY KEY (user, day_end)
);

-- The paid check looks here, where a real service would ask a vendor that bills each call.
CREATE TABLE IF NOT EXISTS unsafe_hosts (host TEXT PRIMARY KEY);

INSERT OR IGNORE INTO users (name, daily_links) VALUES ('alice', 5), ('bob', 100), ('admin', 0);
INSERT OR IGNORE INTO unsafe_hosts VALUES ('malware.example');
