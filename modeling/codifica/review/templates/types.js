// The types that the modules share. Only TypeScript's checker reads this file, and no page includes it.

// The record, as core/record.py defines and explains it.

/** @typedef {{ start: number, end: number }} Span Offsets into a note's text, in code points. */
/** @typedef {Span & { field: string }} Evidence */
/** @typedef {string | boolean | number} Fact */

/**
 * @typedef {object} ScoredCode
 * @property {string} code
 * @property {number | null} score
 * @property {string} [description]
 * @property {boolean} [affirmed]
 * @property {boolean} [suggested]
 */

/**
 * @typedef {object} Mention
 * @property {number} start
 * @property {number} end
 * @property {string} text
 * @property {string} label
 * @property {string | null} code
 * @property {number | null} score
 * @property {Record<string, string | boolean>} [attributes]
 * @property {[number, number][]} [fragments]
 * @property {string} [description]
 * @property {ScoredCode[]} [alternatives]
 * @property {boolean} [needs_review]
 * @property {string} [review]
 * @property {string} [section]
 */

/**
 * @typedef {object} Tumour
 * @property {string} morphology
 * @property {string} topography
 * @property {string} [grade]
 * @property {string} [laterality]
 * @property {string} [tnm]
 * @property {boolean} [metastatic]
 * @property {number} [score]
 * @property {boolean} [needs_review]
 * @property {string[]} [reasons]
 * @property {string} [description]
 * @property {Evidence[]} [evidence]
 * @property {string} [review]
 * @property {Record<string, Fact>} [facts]
 */

/** @typedef {"topography" | "morphology" | "grade" | "laterality"} PickedField A field that is chosen from a list. */
/** @typedef {PickedField | "tnm" | "metastatic"} TumourField */

/**
 * @typedef {object} NoteRecord What Python calls a `Document`.
 * @property {string} id
 * @property {string} text
 * @property {string | null} model
 * @property {Mention[]} mentions
 * @property {ScoredCode[]} codes
 * @property {Mention[]} [entities]
 * @property {Record<string, unknown>} [columns]
 * @property {Evidence[]} [evidence] Where the text states the columns that are from its header.
 * @property {Mention[]} [rejected]
 * @property {boolean} [reportable]
 * @property {Tumour[]} [tumours]
 * @property {boolean} [needs_review]
 * @property {string[]} [reasons]
 * @property {string} review
 * @property {string} [reviewer]
 * @property {string} [reviewed_at]
 */

// What a store takes and returns.

/**
 * @typedef {object} Note
 * @property {number} key
 * @property {number | undefined} revision Changes whenever the note is saved.
 * @property {NoteRecord} record
 * @property {string[]} [others] The other coders who have the note open.
 * @property {string | null} [patient]
 * @property {string | null} [date]
 * @property {boolean} [isContested] True where the file and the browser hold different decisions.
 */

/** @typedef {{ action: string, record: NoteRecord }} Version */
/** @typedef {{ search: string, states: string[], code: string, site: string, offset: number, limit: number }} Query */
/** @typedef {{ total: number, notes: Note[], progress: { done: number, total: number } }} NoteList */

/**
 * @typedef {object} Store Where the notes and the decisions are kept.
 * @property {() => Promise<void>} start
 * @property {() => number | undefined} lastOpened Return the key of the note to show again after a reload.
 * @property {(key: number) => Promise<Note>} open
 * @property {(key: number) => Promise<Note | null>} peek Return a note, or null rather than wait for the server.
 * @property {(query: Query) => Promise<NoteList>} list
 * @property {(note: Note, record: NoteRecord, action: string) => Promise<Note>} save Save a note's new record, or
 *   throw `Conflict` if the note has changed since it was opened.
 * @property {(note: Note) => Promise<Version[]>} history
 * @property {() => boolean} isUnsaved Return whether leaving the page could lose a decision.
 * @property {() => string} status Return the header's words on what is saved.
 * @property {() => void} download
 */

// The data that page.py puts in the page.

/**
 * @typedef {object} Registry The tables of a tumour model.
 * @property {{ labels: Record<string, string>, synonyms: Record<string, string[][][]> }} sites
 * @property {Record<string, string>} currentCodes The ICD-O-3.2 morphology for each one that this edition replaced.
 * @property {string[]} sexColumns
 * @property {Record<string, "male" | "female">} sexes
 * @property {string} ageHeading
 * @property {string} ageCell
 * @property {Record<string, Fact[]>} facts The values of each fact. A number has none.
 * @property {string[]} counts The facts that are whole numbers.
 * @property {string} nervous_system
 * @property {CheckTables} checks
 */

/**
 * @typedef {{ types: string, sites: string, youngest?: number, oldest?: number }} Family
 * @typedef {object} CheckTables The tables of registry/checks.toml, and the paired sites.
 * @property {string} female_sites
 * @property {string} male_sites
 * @property {string} female_types
 * @property {string} male_types
 * @property {string} never_in_situ
 * @property {string} paired_sites
 * @property {number} oldest_age
 * @property {Record<string, string>} stages_against
 * @property {Record<string, string>} grades_against
 * @property {Record<string, Family>} usual_ages
 * @property {Record<string, Family>} only_at
 * @property {Record<string, Family>} never_at
 * @property {Record<string, Family>} also_at
 */

/**
 * @typedef {object} Scheme
 * @property {string} name
 * @property {string} pattern
 * @property {string | null} refinement Matches the end of a code that refines a broader one.
 * @property {string} prefix
 * @property {[name: string, pattern: string, prefix: string][]} columns
 * @property {boolean} isOfficial
 */

/**
 * @typedef {object} Vocabulary What `_vocabulary` in review/page.py returns.
 * @property {string[]} labels
 * @property {Record<string, string[]>} attributes
 * @property {string[]} flags
 * @property {Record<string, string | false>} affirmedAttributes
 * @property {Record<string, string[]>} flagValues
 * @property {Record<string, string>} recordColumns
 * @property {Scheme} scheme
 * @property {boolean} isListed True where a list says which codes exist.
 * @property {{ stems: string[], endings: string[] }[]} codes
 * @property {Record<string, string> | null} descriptions
 * @property {Record<string, string[]>} terms
 * @property {string[]} usualCodes The codes that a search prefers, the commonest first.
 * @property {Registry | null} registry
 */

/** @typedef {typeof import("../../io/exports/locales/en.json")} English */
/** @typedef {{ [Name in keyof English]: English[Name] extends string ? Name : never }[keyof English]} PhraseName */
/** @typedef {Exclude<keyof English, PhraseName | "columns" | "shortcuts">} PhraseTableName */
/**
 * @typedef {Record<PhraseName, string> & Record<PhraseTableName, Record<string, string>> &
 *   { columns: Record<string, Record<string, string>> }} Phrases The interface's words, in one language.
 */

/**
 * @typedef {object} PageData
 * @property {NoteRecord[]} records
 * @property {number[]} certainties One for each record. The list shows the lowest first.
 * @property {Phrases} phrases
 * @property {Vocabulary} vocabulary
 * @property {string | null} projectId
 */

export {};
