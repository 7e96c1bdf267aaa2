-- An empty state store, as release 0.1.0 made it on SQLite.
CREATE TABLE actions (number INTEGER NOT NULL, source TEXT NOT NULL, kind TEXT NOT NULL, alert TEXT, incident TEXT,
    "check" TEXT, "by" TEXT, comment TEXT, at BIGINT NOT NULL, PRIMARY KEY (number));
CREATE TABLE active_references (by_column BOOLEAN, model BIGINT NOT NULL, arrived BIGINT, version TEXT NOT NULL, upload
    TEXT, PRIMARY KEY (model, version));
CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY
    (version_num));
INSERT INTO "alembic_version" VALUES('7');
CREATE TABLE alerts (id TEXT NOT NULL, source TEXT NOT NULL, "check" TEXT NOT NULL, severity TEXT NOT NULL, summary TEXT
    NOT NULL, subject TEXT, resolution TEXT, resolution_summary TEXT, incident TEXT, started_at BIGINT NOT NULL,
    fired_at BIGINT NOT NULL, causes TEXT NOT NULL, examples TEXT NOT NULL, resolved_at BIGINT, observed DOUBLE,
    expected TEXT, notified BOOLEAN NOT NULL, impact DOUBLE, PRIMARY KEY (id));
CREATE TABLE attempts (swept BOOLEAN, id BIGINT NOT NULL, touched BIGINT, won BIGINT, PRIMARY KEY (id));
CREATE TABLE checkpoints (source TEXT NOT NULL, time BIGINT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (source, time));
CREATE TABLE event_format (version BIGINT NOT NULL, models BIGINT, token TEXT, ready TEXT, moving TEXT, moved TEXT,
    PRIMARY KEY (version));
INSERT INTO "event_format" VALUES(1,0,'00000000000000000000000000000000',NULL,NULL,NULL);
CREATE TABLE events (seq BIGINT, arrived BIGINT, timestamp BIGINT, model TEXT, kind TEXT, text TEXT);
CREATE TABLE fits (source TEXT NOT NULL, "key" TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (source, "key"));
CREATE TABLE halves (source TEXT NOT NULL, call TEXT NOT NULL, side TEXT NOT NULL, time BIGINT NOT NULL, arrived BIGINT
    NOT NULL, weight BIGINT NOT NULL, rows BLOB NOT NULL, PRIMARY KEY (source, call, side, time));
CREATE TABLE leases (name TEXT NOT NULL, token TEXT, note TEXT, expires BIGINT NOT NULL, PRIMARY KEY (name));
CREATE TABLE model_columns (model BIGINT NOT NULL, number BIGINT NOT NULL, position BIGINT, name TEXT, PRIMARY KEY
    (model, number));
CREATE TABLE models (name TEXT, id BIGINT NOT NULL, numbered BIGINT, facts BIGINT, PRIMARY KEY (id), UNIQUE (name));
INSERT INTO "models" VALUES(NULL,0,0,0);
CREATE TABLE newest (name TEXT NOT NULL, seq BIGINT, PRIMARY KEY (name));
CREATE TABLE outbox (number INTEGER NOT NULL, id TEXT NOT NULL, destination TEXT NOT NULL, alert TEXT NOT NULL, state
    TEXT NOT NULL, created_at BIGINT NOT NULL, due_at BIGINT NOT NULL, message TEXT NOT NULL, attempts INTEGER NOT NULL,
    last_error TEXT, incident TEXT, PRIMARY KEY (number), UNIQUE (id));
CREATE TABLE points (source TEXT NOT NULL, part TEXT NOT NULL, time BIGINT NOT NULL, data BLOB NOT NULL, PRIMARY KEY
    (source, part, time));
CREATE TABLE reference_parts (is_last BOOLEAN, model BIGINT, part BIGINT, arrived BIGINT, upload TEXT);
CREATE TABLE refusals (model BIGINT, arrived BIGINT, rows BIGINT, field TEXT);
CREATE TABLE removals (number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, model BIGINT, ticket BIGINT, target TEXT, rule
    TEXT);
CREATE TABLE requests (model BIGINT, arrived BIGINT, "key" TEXT);
CREATE TABLE reviews (source TEXT NOT NULL, id TEXT NOT NULL, timestamp BIGINT NOT NULL, label TEXT NOT NULL, reason
    TEXT NOT NULL, given_by TEXT, given_at BIGINT NOT NULL, PRIMARY KEY (source, id, timestamp));
CREATE TABLE revision ("of" TEXT NOT NULL, number BIGINT NOT NULL, PRIMARY KEY ("of"));
CREATE TABLE silences (id TEXT NOT NULL, matcher TEXT NOT NULL, created_at BIGINT NOT NULL, until BIGINT NOT NULL, "by"
    TEXT, comment TEXT, ended_by TEXT, PRIMARY KEY (id));
CREATE TABLE sources (source TEXT NOT NULL, settings TEXT, choice TEXT, progress TEXT, status TEXT, PRIMARY KEY
    (source));
CREATE TABLE summaries (source TEXT NOT NULL, time BIGINT NOT NULL, data BLOB, PRIMARY KEY (source, time));
CREATE TABLE told (destination TEXT NOT NULL, about TEXT NOT NULL, channel TEXT NOT NULL, at BIGINT NOT NULL, data TEXT
    NOT NULL, acknowledged BOOLEAN NOT NULL, silenced BOOLEAN NOT NULL, PRIMARY KEY (destination, about));
CREATE TABLE uptime (start BIGINT NOT NULL, "end" BIGINT NOT NULL, PRIMARY KEY (start));
CREATE INDEX alerts_by_source ON alerts (source, resolved_at);
CREATE INDEX alerts_by_time ON alerts (fired_at, id);
CREATE INDEX alerts_by_end ON alerts (resolved_at);
CREATE INDEX outbox_in_order ON outbox (state, destination, number);
CREATE INDEX alerts_by_onset ON alerts (started_at);
CREATE INDEX alerts_by_incident ON alerts (incident);
CREATE INDEX reviews_in_order ON reviews (source, given_at);
CREATE INDEX actions_by_alert ON actions (alert);
CREATE INDEX silences_by_end ON silences (until);
CREATE INDEX told_by_topic ON told (about);
CREATE INDEX halves_by_arrival ON halves (side, arrived);
CREATE INDEX removals_by_model ON removals (model);
CREATE INDEX reference_parts_by_model ON reference_parts (model);
CREATE INDEX events_by_timestamp ON events (timestamp);
CREATE INDEX events_by_model ON events (model, kind);
CREATE INDEX refusals_by_model ON refusals (model, arrived);
CREATE INDEX requests_by_key ON requests ("key");
CREATE INDEX requests_by_arrived ON requests (arrived);
