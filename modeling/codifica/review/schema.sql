-- A review project, format version 2, with the tables of `register/schema.sql` too. `application_id` spells "codi".
PRAGMA application_id = 1668244585;
PRAGMA user_version = 2;

-- Values are JSON: the project's id, the task, the model, its rules, and the columns of the patient and the date.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO settings VALUES ('id', '"' || hex(randomblob(8)) || '"');

CREATE TABLE notes (
    key INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used twice: a page may still hold a removed note's
    id TEXT NOT NULL COLLATE NOCASE,
    digest BLOB NOT NULL,  -- SHA-256 of the text
    patient TEXT COLLATE NOCASE,
    date TEXT,
    revision INTEGER NOT NULL,  -- of the version that counts
    state TEXT NOT NULL,
    certainty REAL NOT NULL
);
CREATE INDEX notes_by_id ON notes (id, digest);
CREATE INDEX notes_by_patient ON notes (patient);
CREATE INDEX notes_by_certainty ON notes (certainty, key, state);

-- The progress, which would otherwise be counted after every decision.
CREATE TABLE totals (state TEXT PRIMARY KEY, notes INTEGER NOT NULL);
INSERT INTO totals VALUES ('pending', 0), ('started', 0), ('done', 0);
CREATE TRIGGER note_added AFTER INSERT ON notes BEGIN
    UPDATE totals SET notes = notes + 1 WHERE state = new.state;
END;
CREATE TRIGGER note_removed AFTER DELETE ON notes BEGIN
    UPDATE totals SET notes = notes - 1 WHERE state = old.state;
END;
CREATE TRIGGER state_changed AFTER UPDATE OF state ON notes WHEN old.state != new.state BEGIN
    UPDATE totals SET notes = notes + (state = new.state) - (state = old.state);
END;

-- Apart from `notes`, which stays small enough to sort and count.
CREATE TABLE texts (note INTEGER PRIMARY KEY REFERENCES notes, text TEXT NOT NULL, columns TEXT NOT NULL);

-- Every decision adds the record as it then stood, without its id, text and columns. None is ever changed.
CREATE TABLE versions (
    note INTEGER NOT NULL REFERENCES notes,
    revision INTEGER NOT NULL,
    action TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (note, revision)
);

-- The codes and sites of the version that counts.
CREATE TABLE codes (
    note INTEGER NOT NULL REFERENCES notes,
    kind TEXT NOT NULL,
    code TEXT NOT NULL,
    PRIMARY KEY (note, kind, code)
) WITHOUT ROWID;
CREATE INDEX notes_by_code ON codes (kind, code);

CREATE VIRTUAL TABLE words USING fts5 (id, text, content = '', tokenize = 'unicode61 remove_diacritics 2');
