// The single file's store: the records are in the page, and the decisions in the browser until they are downloaded.
import { coder } from "./coder.js";
import { certainties, phrases, records, scheme } from "./data.js";
import { browserStorage, required, saveFile } from "./dom.js";
import { draftOf, haveSameLabels, markMention, recodeMention, recordOf, withoutPatientData } from "./edits.js";
import { catchUp, Conflict, drawStatus, inTurn } from "./session.js";
import { excerpt, fold, offsetsOf, wordsOf } from "./strings.js";
/** @import { Mention, Note, NoteRecord, Query, Store, Version } from "./types.js" */

/**
 * @typedef {object} Entry What the browser keeps of a note's latest version.
 * @property {number} revision
 * @property {string} [base] When the record that the coder started from was reviewed.
 * @property {string} action
 * @property {NoteRecord} record
 * @property {boolean} isDownloaded
 */

/**
 * @typedef {object} PageNote
 * @property {number} key
 * @property {NoteRecord} original The record that the page was written with.
 * @property {number} certainty
 * @property {string} storageKey
 * @property {Entry | null} entry
 * @property {Version[]} versions
 * @property {boolean} [isUnstored] True where the browser refused to keep the entry.
 * @property {string} [words] The words that a search looks in.
 */

const STORAGE_PREFIX = "codifica:2:";
const storage = browserStorage("localStorage");
/** @type {PageNote[]} */
export const pageNotes = [];
/** @type {Map<bigint, number>} */
const notesPerHash = new Map();

/**
 * Return a 64-bit hash. Browsers hold decisions under these values, so they must not change.
 * @param {...unknown} parts
 */
function hashOf(...parts) {
  let hash = 0n;
  const content = JSON.stringify(parts);
  for (let start = 0; start < content.length; start += 64) {
    let block = 0;
    for (let index = start; index < Math.min(start + 64, content.length); index++) {
      block = (Math.imul(block, 31) + content.charCodeAt(index)) >>> 0;
    }
    hash = BigInt.asUintN(64, hash * 1099511628211n + BigInt(block));
  }
  return hash;
}

/** @param {string} storageKey */
const readStored = (storageKey) => JSON.parse(storage?.getItem(storageKey) ?? "null");

/**
 * Add a record to the page's notes, with any decisions that the browser has for it.
 * @param {NoteRecord} record
 */
export function addPageNote(record, certainty = 1) {
  const original = { ...record, review: record.review ?? "pending" };
  // Decisions are kept under a hash of the id and the text, so they outlive a new order of notes and a new model.
  const hash = hashOf(scheme.isOfficial ? scheme.name : original.model?.split("@")[0], original.id, original.text);
  const occurrence = (notesPerHash.get(hash) ?? 0) + 1;
  notesPerHash.set(hash, occurrence);
  const storageKey = `${STORAGE_PREFIX}${hash}:${occurrence}`;
  /** @type {PageNote} */
  const pageNote = { key: pageNotes.length, original, certainty, storageKey, entry: null, versions: [] };
  pageNotes.push(readEntry(pageNote));
  return pageNote;
}

/**
 * Update a note from the browser's storage, which another tab may have changed, and return the note.
 * @param {PageNote} pageNote
 */
function readEntry(pageNote) {
  /** @type {Entry | null} */
  const entry = pageNote.isUnstored ? null : readStored(pageNote.storageKey);
  if (!entry) return pageNote;
  if (entry.revision !== pageNote.entry?.revision) {
    pageNote.versions.push({ action: entry.action, record: withPatientData(entry.record, pageNote.original) });
  }
  pageNote.entry = entry;
  return pageNote;
}

/**
 * Put a note's entry in the browser's storage. If that is full, make room from what other pages have downloaded.
 * @param {PageNote} pageNote
 */
function writeEntry(pageNote, mayMakeRoom = true) {
  try {
    required(storage).setItem(pageNote.storageKey, JSON.stringify(pageNote.entry));
    pageNote.isUnstored = false;
  } catch {
    pageNote.isUnstored = true;
    if (!storage || !mayMakeRoom) return;
    const keysInUse = new Set(pageNotes.map(({ storageKey }) => storageKey));
    for (const key of Object.keys(storage)) {
      if (key.startsWith(STORAGE_PREFIX) && !keysInUse.has(key) && readStored(key).isDownloaded)
        storage.removeItem(key);
    }
    writeEntry(pageNote, false);
  }
}

/**
 * Return a stored record with the original's id, columns and words put back.
 * @param {NoteRecord} record
 * @param {NoteRecord} original
 * @returns {NoteRecord}
 */
function withPatientData(record, { id, text, columns, entities }) {
  /** @param {Mention} mention */
  const withText = (mention) => {
    const fragments = offsetsOf(mention).map(([start, end]) => excerpt(text, start, end));
    return { ...mention, text: fragments.join(" ") };
  };
  const mentions = record.mentions.map(withText);
  const rejected = record.rejected?.map(withText);
  return { ...record, id, text, columns, entities, mentions, rejected };
}

/**
 * Return the version of a note that counts. The page may have been written from a reviewed file. Then the later
 * decisions count, the file's or the browser's, and the others are in the history.
 * @param {PageNote} pageNote
 * @returns {Note}
 */
function latestNote({ key, original, entry, versions }) {
  const local = versions.at(-1)?.record;
  if (!local || !entry) return { key, revision: undefined, record: original };
  const [isLocalReviewed, isFileReviewed] = [local.review !== "pending", original.review !== "pending"];
  const buildsOnFile = entry.base === original.reviewed_at && (isLocalReviewed || isFileReviewed);
  const isLater = isLocalReviewed && (local.reviewed_at ?? "") >= (original.reviewed_at ?? "");
  const isContested = !buildsOnFile && isLocalReviewed && isFileReviewed && !haveSameLabels(local, original);
  return { key, revision: entry.revision, record: buildsOnFile || isLater ? local : original, isContested };
}

/**
 * @param {PageNote} pageNote
 * @param {NoteRecord} edited
 * @param {string} action
 */
function saveVersion(pageNote, edited, action) {
  const record = { ...edited, reviewer: coder || undefined, reviewed_at: new Date().toISOString() };
  const base = pageNote.original.reviewed_at;
  pageNote.entry = { revision: Math.random(), base, action, record: withoutPatientData(record), isDownloaded: false };
  pageNote.versions.push({ action, record });
  writeEntry(pageNote);
}

/** Take up the decisions of release 1.0, which kept one a mention, under a hash of the note's place and model. */
function adoptReleaseOneDecisions() {
  if (!Object.keys(storage ?? {}).some((key) => /^codifica(:\d+){3}$/.test(key))) return;
  for (const pageNote of pageNotes.filter(({ entry }) => !entry)) {
    const { id, model, text } = pageNote.original;
    const hash = hashOf(pageNote.key, id, model, text);
    const draft = draftOf(pageNote.original);
    let isDecided = false;
    for (const mention of draft.mentions) {
      const decision = readStored(`codifica:${hash}:${mention.start}:${mention.end}`);
      if (!decision) continue;
      isDecided = true;
      if (decision.review === "recoded") recodeMention(draft, mention, decision.code);
      else markMention(mention, decision.review);
    }
    if (isDecided) saveVersion(pageNote, recordOf(draft), "imported");
  }
}

/**
 * @param {PageNote} pageNote
 * @param {Query} query
 */
function matchesQuery(pageNote, { search, states, code, site }) {
  const { record } = latestNote(pageNote);
  const tumours = record.tumours ?? [];
  const codes = [...record.mentions.map((mention) => mention.code), ...tumours.map(({ morphology }) => morphology)];
  if (!states.includes(record.review)) return false;
  if (code && !codes.some((candidate) => candidate?.startsWith(code))) return false;
  if (site && !tumours.some(({ topography }) => topography.startsWith(site))) return false;
  if (!search) return true;
  pageNote.words ??= searchable([record.id, ...Object.values(record.columns ?? {}), record.text].join(" "));
  const { words } = pageNote;
  return search.split(/\s+/).every((part) => words.includes(searchable(part)));
}

/**
 * Return a text's words, each after a space, so that a search matches only at the beginning of a word.
 * @param {string} text
 */
const searchable = (text) => ` ${wordsOf(text).join(" ")}`;

/** @param {NoteRecord} record */
function jsonLine(record) {
  /** @param {string} character */
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  // JSON allows these characters raw, but many readers take them for line breaks.
  return `${JSON.stringify(record).replace(/[\x85\u2028\u2029]/g, escaped)}\n`;
}

function downloadRecords() {
  const lines = pageNotes.map((pageNote) => jsonLine(latestNote(readEntry(pageNote)).record));
  saveFile(new Blob(lines, { type: "application/x-ndjson" }), "reviewed.jsonl");
  for (const pageNote of pageNotes) {
    if (!pageNote.entry || pageNote.entry.isDownloaded) continue;
    pageNote.entry.isDownloaded = true;
    writeEntry(pageNote);
  }
  drawStatus();
}

/** @type {Store} */
export const pageStore = {
  async start() {
    records.forEach((record, index) => addPageNote(record, certainties[index]));
    adoptReleaseOneDecisions();
    addEventListener("storage", ({ key }) => {
      pageNotes.filter(({ storageKey }) => storageKey === key).forEach(readEntry);
      catchUp();
    });
  },
  lastOpened: () => undefined,
  open: async (key) => latestNote(readEntry(pageNotes[key])),
  peek: (key) => pageStore.open(key),
  async list(query) {
    /** @param {PageNote} pageNote */
    const idMatch = ({ original }) => Number(query.search !== "" && fold(original.id) === fold(query.search));
    const matching = pageNotes.filter((pageNote) => matchesQuery(pageNote, query));
    matching.sort((a, b) => idMatch(b) - idMatch(a) || a.certainty - b.certainty);
    const notes = matching.slice(query.offset, query.offset + query.limit).map(latestNote);
    const done = pageNotes.filter((pageNote) => latestNote(pageNote).record.review === "done").length;
    return { total: matching.length, notes, progress: { done, total: pageNotes.length } };
  },
  async save({ key, revision }, record, action) {
    const latest = latestNote(readEntry(pageNotes[key]));
    if (latest.revision !== revision) throw new Conflict(latest);
    saveVersion(pageNotes[key], record, action);
    return latestNote(pageNotes[key]);
  },
  async history({ key }) {
    const { original, versions } = pageNotes[key];
    return [{ action: original.review === "pending" ? "predicted" : "imported", record: original }, ...versions];
  },
  isUnsaved: () => pageNotes.some(({ entry }) => entry && !entry.isDownloaded),
  status() {
    if (!pageStore.isUnsaved()) return "";
    return pageNotes.some(({ isUnstored }) => isUnstored) ? phrases.onlyInThisPage : phrases.notDownloaded;
  },
  download: () => inTurn(downloadRecords),
};
