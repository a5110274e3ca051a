// The open note's heading: its id, its state and its columns. Which column is the patient or the date is for the
// package to say, so each is shown under its own name.
import { phrases } from "./data.js";
import { byId, fill } from "./dom.js";
import { badge, formatDay, joinWithDots, say } from "./strings.js";
/** @import { NoteRecord } from "./types.js" */

/** The end of the name of a column that says how another is to be read, as in io/conventions.py. */
const AS_READ = " (as read)";
const COLUMN_LABELS = new Map(Object.entries(phrases.noteColumns));
const CELL_LABELS = new Map(Object.entries({ ...phrases.reasons, ...phrases.noteCells }));

/**
 * Return whether the laboratory's message has cancelled a report.
 * @param {NoteRecord} record
 */
export const isCancelled = ({ columns }) => columns?.status === "cancelled";

/**
 * Return a cell that the package wrote, as the page's reader would write it.
 * @param {string} written
 */
function cellLabel(written) {
  if (/^\d{4}-\d\d-\d\d$/.test(written)) return formatDay(written);
  const parts = written.split("; ").map((part) => CELL_LABELS.get(part) ?? part);
  return parts.join("; ");
}

/**
 * Return a column's name and value. A table's own column is shown as it came, with how it is read if that differs.
 * @param {Record<string, unknown>} columns
 * @param {string} name
 */
function columnText(columns, name) {
  const value = columns[name];
  const written = typeof value === "object" ? JSON.stringify(value) : String(value);
  const reading = columns[name + AS_READ];
  const label = COLUMN_LABELS.get(name);
  if (reading) return `${label ?? name}: ${say("asRead", { cell: written, reading: cellLabel(String(reading)) })}`;
  return label ? `${label}: ${cellLabel(written)}` : `${name}: ${written}`;
}

/** @param {NoteRecord} record */
export function drawHeading(record) {
  const { id, review, columns = {} } = record;
  byId("note-id").textContent = id;
  fill("state", badge(review));
  const shown = Object.keys(columns).filter((name) => (columns[name] ?? "") !== "" && !name.endsWith(AS_READ));
  byId("columns").textContent = joinWithDots(...shown.map((name) => columnText(columns, name)));
  byId("cancelled").hidden = !isCancelled(record);
}
