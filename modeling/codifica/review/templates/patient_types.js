// The types of what server/patients.py sends. Only TypeScript's checker reads this file, and no page includes it.
/** @import { Evidence, Fact } from "./types.js" */

/** @typedef {{ note: number, index: number, topography: string, morphology: string }} ReportedTumour */
/** @typedef {{ id: string, date: string | null, topography: string, morphology: string }} KnownCase */
/** @typedef {{ key: string, patient: string | null, name?: string | null, birth_date?: string | null }} Person */

/**
 * @typedef {object} Primary A row of the register, as docs/register.md explains it.
 * @property {string} id
 * @property {string} topography
 * @property {string} morphology
 * @property {string} [description]
 * @property {string | null} date
 * @property {string} [icd10]
 * @property {string | null} sex
 * @property {string | null} birth_date
 * @property {number | null} age
 * @property {Record<string, Fact>} [facts]
 * @property {boolean} incident
 * @property {string | null} known_from
 * @property {"new" | "known" | "doubt"} case
 * @property {string | null} known_case
 * @property {boolean} needs_review
 * @property {string[]} [reasons]
 * @property {"confirmed" | "corrected" | null} review
 * @property {string | null} reviewer
 * @property {string | null} reviewed_at
 * @property {boolean} sampled
 * @property {boolean} excluded
 * @property {string[]} edited The fields that a coder has set.
 * @property {ReportedTumour[]} tumours
 * @property {(Evidence & { note: number })[]} evidence
 * @property {Record<string, number | undefined>} source_notes The note that each field is taken from.
 */

/**
 * @typedef {object} Report
 * @property {number} note
 * @property {string} id
 * @property {string | null} date
 * @property {string | null} fate Why the report does not count, or null if it does.
 * @property {boolean} reportable
 */

/**
 * @typedef {object} Decision
 * @property {string} action
 * @property {string} [primary]
 * @property {Record<string, Fact | null>} [fields]
 * @property {string} [into]
 * @property {{ note: number, index: number }[]} [tumours]
 * @property {string} [other]
 */

/**
 * @typedef {object} Change An entry in a patient's history.
 * @property {string} at
 * @property {string} who
 * @property {string} action
 * @property {string | null} primary
 * @property {Record<string, any>} details
 */

/**
 * @typedef {object} Patient
 * @property {string} key
 * @property {string | null} patient
 * @property {string | null} name
 * @property {number} revision Changes whenever the patient's reports or decisions do.
 * @property {Report[]} reports
 * @property {Primary[]} primaries
 * @property {KnownCase[]} known_cases
 * @property {Person[]} similar
 * @property {Person[]} merged
 * @property {Change[]} history
 * @property {string[]} others The other coders who have the patient open.
 */

/** @typedef {{ key: string, patient: string | null, primaries: Primary[], others: string[] }} QueueEntry */
/** @typedef {{ sampled: number, checked: number, right: number, interval: [number, number] | null }} Accuracy */
/** @typedef {{ total: number, patients: QueueEntry[], accuracy: Accuracy }} Queue */

export {};
