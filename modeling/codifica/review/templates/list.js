// The list of notes, the doubtful first: its search, its filters and the progress.
import { mentionCodes, sites } from "./codes.js";
import { phrases, registry } from "./data.js";
import {
  buttonById,
  buttonRow,
  byId,
  div,
  element,
  fill,
  inputById,
  keepingFocus,
  oneLine,
  pointerReleased,
  reveal,
  selectById,
  span,
  targetOf,
} from "./dom.js";
import { isCancelled } from "./heading.js";
import { showNote } from "./note.js";
import { changeNote, drawStatus, inTurn, notify, openNote, session, store } from "./session.js";
import { badge, formatCount, joinWithDots, say } from "./strings.js";
/** @import { CodeList } from "./codes.js" */
/** @import { Note, NoteList, NoteRecord, Query } from "./types.js" */

const PAGE_SIZE = 50;
const TYPING_PAUSE_MILLISECONDS = 150;

const listing = {
  /** @type {NoteList} */
  page: { total: 0, notes: [], progress: { done: 0, total: 0 } },
  offset: 0,
  /** Where the open note stands in the page, or last stood. */
  position: 0,
  /** The number of requests so far, by which an answer that a later request has overtaken is ignored. */
  requests: 0,
  hadSearch: false,
  /** The rows on the screen, as JSON. */
  drawnRows: "",
  /** @type {number | undefined} */
  drawnKey: undefined,
};

export const listedNotes = () => listing.page.notes;
const isLastPage = () => listing.offset + PAGE_SIZE >= listing.page.total;
/** @param {Note} note */
const isOpenHere = ({ key }) => key === session.note?.key;

/**
 * Return as much of a code's usual form as was typed: M8140 is 8140, and 81403 is 8140/3.
 * @param {CodeList} list
 * @param {string} typed
 */
function usualForm(list, typed) {
  const { exact, longer } = list.byDigits(typed);
  const code = exact[0] ?? longer[0] ?? "";
  for (let length = 1; length <= code.length; length++) {
    if (list.bare(code.slice(0, length)) === list.bare(typed)) return code.slice(0, length);
  }
  return typed;
}

/** @returns {Query} */
function queryFromFilters() {
  const typedCode = inputById("by-code").value.trim();
  const isSite = registry && /^c/i.test(typedCode);
  return {
    search: inputById("search").value.trim(),
    states: selectById("by-state").value.split(" "),
    code: isSite ? "" : usualForm(mentionCodes, typedCode),
    site: isSite ? usualForm(sites, typedCode) : selectById("by-site").value,
    offset: listing.offset,
    limit: PAGE_SIZE,
  };
}

/**
 * Return one line with a note's tumours, or with its mentions if the model codes no tumours.
 * @param {NoteRecord} record
 */
export function findingsOf(record) {
  const { tumours, mentions } = record;
  if (isCancelled(record)) return phrases.cancelledReport;
  if (!tumours) return joinWithDots(...new Set(mentions.map(({ text }) => text))) || phrases.noMentions;
  return (
    joinWithDots(...tumours.map(({ topography, morphology }) => `${topography} ${morphology}`)) || phrases.noTumour
  );
}

/** @param {Note} note */
function noteRow(note) {
  const { key, record, others } = note;
  const hasDoubts = record.needs_review || record.mentions.some((mention) => mention.needs_review);
  const flag = others?.length
    ? span("flag others", others.join(", "))
    : hasDoubts && record.review !== "done" && badge("needs_review");
  return buttonRow(
    { id: `note-${key}`, onclick: () => openNote(key), ariaCurrent: String(isOpenHere(note)) },
    div(
      "bar",
      element("b", { className: "line" }, record.id || "·"),
      record.review !== "pending" && badge(record.review),
    ),
    div("bar", oneLine("grow quiet", findingsOf(record)), flag),
  );
}

/** @param {Note[]} notes */
function drawNoteRows(notes) {
  const openKey = session.note?.key;
  const rows = JSON.stringify(notes.map(({ key, revision, others }) => [key, revision, others]));
  // Drawing the same again would only take the focus and the pointer's target away.
  if (rows === listing.drawnRows && openKey === listing.drawnKey) return;
  keepingFocus(() => fill("list", ...notes.map(noteRow)));
  if (openKey !== listing.drawnKey) reveal(document.getElementById(`note-${openKey}`), byId("list"));
  listing.drawnRows = rows;
  listing.drawnKey = openKey;
}

/**
 * Ask the store for the current page of the list, draw it with the progress, and return it.
 * @returns {Promise<NoteList>}
 */
export async function drawList() {
  const requestNumber = ++listing.requests;
  const page = await store.list(queryFromFilters());
  await pointerReleased();
  if (requestNumber !== listing.requests) return page;
  const { notes, total, progress } = page;
  if (!notes.length && listing.offset) return turnPage(-1);
  listing.page = page;
  if (notes.some(isOpenHere)) listing.position = notes.findIndex(isOpenHere);
  drawNoteRows(notes);
  const range = {
    first: formatCount(listing.offset + 1),
    last: formatCount(listing.offset + notes.length),
    total: formatCount(total),
  };
  byId("range").textContent = total ? say("range", range) : phrases.noNotes;
  buttonById("earlier").disabled = !listing.offset;
  buttonById("later").disabled = isLastPage();
  byId("progress").textContent = say("progress", {
    done: formatCount(progress.done),
    total: formatCount(progress.total),
  });
  Object.assign(byId("bar"), { max: progress.total || 1, value: progress.done });
  drawStatus();
  return page;
}

/** @param {number} step */
function turnPage(step) {
  listing.offset = Math.max(listing.offset + step * PAGE_SIZE, 0);
  listing.position = 0;
  byId("list").scrollTop = 0;
  return drawList();
}

/**
 * Return the nearest suitable note after or before the open one, turning pages as needed.
 * @param {1 | -1} step
 * @param {(note: Note) => boolean} isSuitable
 */
async function neighbour(step, isSuitable = () => true) {
  // Once the open note has left the list, the next one stands where it stood.
  let from = listing.position + (listedNotes().some(isOpenHere) || step < 0 ? step : 0);
  for (;;) {
    const ahead =
      step > 0
        ? listedNotes().slice(from)
        : listedNotes()
            .slice(0, from + 1)
            .reverse();
    const note = ahead.find(isSuitable);
    if (note || (step > 0 ? isLastPage() : !listing.offset)) return note;
    await turnPage(step);
    from = step > 0 ? 0 : PAGE_SIZE;
  }
}

/** @param {1 | -1} step */
export function stepNote(step) {
  changeNote(async () => {
    const note = await neighbour(step);
    if (note) await showNote(await store.open(note.key));
  });
}

/** Open the next note that is not done and that no other coder has open, starting again from the top if need be. */
export async function openNextUnfinished() {
  /** @param {Note} note */
  const isFree = ({ record, others }) => record.review !== "done" && !others?.length;
  let note = await neighbour(1, isFree);
  if (!note) {
    listing.offset = 0;
    note = (await drawList()).notes.find(isFree);
  }
  const { done, total } = listing.page.progress;
  if (note) await showNote(await store.open(note.key));
  else notify(done === total ? phrases.allDone : phrases.listDone);
}

function applyFilters() {
  // Whoever looks for a note wants it found, done or not.
  const hasSearch = Boolean(inputById("search").value.trim());
  if (hasSearch !== listing.hadSearch) selectById("by-state").selectedIndex = Number(hasSearch);
  listing.hadSearch = hasSearch;
  listing.offset = 0;
  return turnPage(0);
}

export function setUpList() {
  let typingTimer = 0;
  byId("by-state").onchange = byId("by-site").onchange = () => inTurn(applyFilters);
  byId("search").oninput = byId("by-code").oninput = () => {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => inTurn(applyFilters), TYPING_PAUSE_MILLISECONDS);
  };
  byId("filters").onkeydown = (event) => {
    const field = targetOf(event);
    if (event.key !== "Enter" || !field.matches("input")) return;
    event.preventDefault();
    clearTimeout(typingTimer);
    changeNote(async () => {
      const [first] = (await applyFilters()).notes;
      if (!first) return;
      field.blur();
      await showNote(await store.open(first.key));
    });
  };
  byId("earlier").onclick = () => inTurn(() => turnPage(-1));
  byId("later").onclick = () => inTurn(() => turnPage(1));
  for (const [code, label] of Object.entries(registry?.sites.labels ?? {})) {
    if (code.length === 3) byId("by-site").append(new Option(`${code} ${label}`, code));
  }
}
