-- The register. A patient's key is the `id_key` of their id. A report with no id is a patient of its own.

CREATE TABLE reports (
    key INTEGER PRIMARY KEY,  -- in a project, that of the note
    filed_under TEXT NOT NULL,  -- the patient that the report names
    patient TEXT NOT NULL,  -- the same, or the one that a coder merged them into
    number TEXT,  -- what all versions of the report share
    birth_date TEXT,
    is_reportable INTEGER NOT NULL,
    is_flagged INTEGER NOT NULL,
    summary TEXT NOT NULL,  -- a `Summary`, as JSON
    -- What the report's other versions make of it. The date may be that of the one that it amends.
    date TEXT,
    doubts TEXT NOT NULL DEFAULT '[]',
    version_fate TEXT,
    fate TEXT  -- why it does not count, also by the patient's other reports, or NULL if it does
);
CREATE INDEX reports_by_patient ON reports (patient);
CREATE INDEX reports_by_number ON reports (number) WHERE number NOT NULL;
CREATE INDEX reports_by_birth ON reports (birth_date) WHERE is_reportable AND birth_date NOT NULL;

-- The patients that a report was moved away from, so that an old export does not move it back.
CREATE TABLE former_patients (report INTEGER NOT NULL, patient TEXT NOT NULL, PRIMARY KEY (report, patient)) WITHOUT ROWID;

-- The cases that the registry had before.
CREATE TABLE known_cases (
    key INTEGER PRIMARY KEY,
    identity TEXT NOT NULL UNIQUE,
    filed_under TEXT NOT NULL,
    patient TEXT NOT NULL,
    birth_date TEXT,
    fields TEXT NOT NULL  -- JSON
);
CREATE INDEX known_cases_by_patient ON known_cases (patient);
CREATE INDEX known_cases_by_birth ON known_cases (birth_date) WHERE birth_date NOT NULL;

-- A primary that no report supports any more is withdrawn, and keeps its id and its decision in case one does again.
CREATE TABLE primaries (
    id TEXT PRIMARY KEY,
    patient TEXT NOT NULL,
    listed_as TEXT NOT NULL,  -- the order of exports
    state TEXT NOT NULL,  -- open, excluded (by a coder) or withdrawn
    needs_review INTEGER NOT NULL,
    row TEXT NOT NULL,
    extras TEXT NOT NULL,  -- what the page and CanReg5's format need besides the row
    decision TEXT NOT NULL DEFAULT '{}',
    digest TEXT,  -- of the row, or NULL unless it is open
    exported TEXT,  -- the digest at the last export
    unaided TEXT,  -- the fields that the model gave with no flag, before a coder touched any
    is_sampled INTEGER NOT NULL DEFAULT 0,
    was_right INTEGER  -- whether the coder confirmed those fields
);
CREATE INDEX primaries_by_patient ON primaries (patient);
CREATE INDEX primaries_in_order ON primaries (listed_as);
CREATE INDEX primaries_changed ON primaries (listed_as) WHERE digest IS NOT exported;
CREATE INDEX primaries_in_queue ON primaries (patient, id)
    WHERE state = 'open' AND (needs_review OR (is_sampled AND was_right IS NULL));
CREATE INDEX primaries_unaided ON primaries (is_sampled, id, was_right) WHERE unaided NOT NULL;

-- The reports' tumours that make up each primary.
CREATE TABLE members (
    primary_id TEXT NOT NULL,
    report INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number TEXT NOT NULL,  -- the report's, or else its key
    organ TEXT NOT NULL,
    histology TEXT NOT NULL
);
CREATE INDEX members_by_primary ON members (primary_id);
CREATE INDEX members_by_number ON members (number, report);

-- Two patients who look like one person, and those of whom a coder has said that they are not, or that they are.
CREATE TABLE lookalikes (patient TEXT NOT NULL, other TEXT NOT NULL, PRIMARY KEY (patient, other)) WITHOUT ROWID;
CREATE TABLE kept_apart (patient TEXT NOT NULL, other TEXT NOT NULL, PRIMARY KEY (patient, other)) WITHOUT ROWID;
CREATE TABLE merges (patient TEXT PRIMARY KEY, merged_into TEXT NOT NULL) WITHOUT ROWID;

-- Every change, by an import or by a coder. An export's entry has no patient.
CREATE TABLE history (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    patient TEXT,
    at TEXT NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    primary_id TEXT,
    details TEXT NOT NULL,
    undo TEXT  -- what takes a decision back, until that is done
);
CREATE INDEX history_by_patient ON history (patient);

-- The numbers and the patients whose reports have changed. They outlive a kill, and the next refresh works them off.
CREATE TABLE stale (kind TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, value)) WITHOUT ROWID;
