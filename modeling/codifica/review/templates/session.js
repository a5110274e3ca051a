// The open note, and the one way in which a decision is made, stored and undone.
import { phrases } from "./data.js";
import { byId, focused, required } from "./dom.js";
import { allMentions, draftOf, haveSameLabels, recordOf } from "./edits.js";
import { drawList } from "./list.js";
import { drawNote, drawOtherCoders, showNote } from "./note.js";
import { formatTime, say } from "./strings.js";
/** @import { Mention, Note, NoteRecord, Store } from "./types.js" */

/** @typedef {{ key: number, mention: number, from: NoteRecord, to: NoteRecord }} Step A way back from a decision. */

export const session = {
  /** @type {Note | null} */
  note: null,
  /** The current mention's index among all the note's mentions, or -1. */
  mention: -1,
  /** The index of the tumour that the keys change. */
  tumour: 0,
  /** @type {Step[]} */
  undoSteps: [],
  /** @type {Step[]} */
  redoSteps: [],
  /** The number of inputs that are not yet carried out. */
  waiting: 0,
  /** How many of those may open another note. Until there are none, no decision is taken. */
  noteChanges: 0,
  /** True once a decision was refused for that reason, until the coder has been told. */
  wasTooSoon: false,
  /** True while the server cannot be reached or cannot write. */
  isStalled: false,
  /** The top bar's words on an input that failed. They outlast the note, until the coder dismisses them. */
  failure: "",
};

/**
 * The page's own store or the workstation's server.
 * @type {Store}
 */
export let store;
/** @type {Promise<unknown>} */
let lastTurn = Promise.resolve();
let interruptions = 0;

/** The error for a note that has changed elsewhere since it was opened here. */
export class Conflict extends Error {
  /** @param {Note} current */
  constructor(current) {
    super();
    this.current = current;
  }
}

export const currentNote = () => required(session.note);
export const currentRecord = () => currentNote().record;
/** @returns {Mention | undefined} */
export const currentMention = () => (session.note ? allMentions(session.note.record)[session.mention] : undefined);

/**
 * Start a store, and open the note that this tab last had, or else the first that no other coder has open.
 * @param {Store} chosenStore
 */
export function startSession(chosenStore) {
  store = chosenStore;
  addEventListener("beforeunload", (event) => (store.isUnsaved() || isBeingTyped()) && event.preventDefault());
  inTurn(async () => {
    await store.start();
    const { notes } = await drawList();
    const firstFree = notes.find(({ others }) => !others?.length) ?? notes.at(0);
    const key = store.lastOpened() ?? firstFree?.key;
    await showNote(key === undefined ? null : await store.open(key));
  });
}

/** Return whether a tumour's field holds what has not been saved. */
function isBeingTyped() {
  return [...byId("findings").querySelectorAll("input")].some(
    (field) => field.value !== field.defaultValue && field.type === "text",
  );
}

/**
 * Carry out an input once those before it are done. Whatever waits behind a failure is dropped.
 * @param {() => unknown} action
 */
export function inTurn(action) {
  const interruptionsBefore = interruptions;
  session.waiting++;
  document.body.ariaBusy = "true";
  lastTurn = lastTurn
    .then(() => interruptions === interruptionsBefore && action())
    .catch(reportFailure)
    .finally(() => {
      session.waiting--;
      document.body.ariaBusy = String(session.waiting > 0);
    });
}

/**
 * Carry out, in its turn, an input that may open another note. Until then no decision is taken, since it would fall on
 * a note that the coder has not seen.
 * @param {() => unknown} action
 */
export function changeNote(action) {
  session.noteChanges++;
  inTurn(action);
  lastTurn = lastTurn.then(() => {
    if (--session.noteChanges || !session.wasTooSoon) return;
    session.wasTooSoon = false;
    if (byId("notice").hidden) notify(phrases.tooSoon);
  });
}

/** Return whether a decision must be refused, because another note is on its way. The coder is told once it is there. */
export function refusesDecision() {
  session.wasTooSoon = session.noteChanges > 0;
  return session.wasTooSoon;
}

/**
 * Turn the page's controls off or on again. An edit that was already begun waits its turn, so none is lost.
 * @param {boolean} isStalled
 */
export function setStalled(isStalled) {
  if (isStalled === session.isStalled) return;
  session.isStalled = isStalled;
  // Leaving a field saves what was typed in it.
  if (isStalled && !focused().closest("dialog")) focused().blur();
  for (const part of document.querySelectorAll("header button, nav, #heading, #mention, aside")) {
    part.toggleAttribute("inert", isStalled);
  }
}

export function dropWaitingInput() {
  interruptions++;
}

/** @param {unknown} error */
async function reportFailure(error) {
  dropWaitingInput();
  // A focused field would keep the value that was not saved.
  if (focused().closest("article, aside")) focused().blur();
  setFailure(error instanceof Conflict ? error.current : session.note);
  if (error instanceof Conflict) {
    await showNote(error.current);
    notify(whoChanged("conflict", error.current), true);
  } else {
    drawNote();
    notify(phrases.notSaved, true);
    reportError(error);
  }
}

/**
 * Make the top bar say that an input on a note failed, or with null stop saying so.
 * @param {Note | null} note
 */
export function setFailure(note) {
  session.failure = note ? say("failedIn", { id: note.record.id }) : "";
  drawStatus();
}

/**
 * Say in the top bar what is saved, or else what is going on.
 * @param {string} [activity]
 */
export function drawStatus(activity) {
  byId("saving").textContent = activity ?? (session.failure || store.status());
  byId("saving").classList.toggle("failure", Boolean(session.failure));
}

/**
 * Return a message that says who last changed a note, and when.
 * @param {"conflict" | "changedElsewhere"} phrase
 * @param {Note} note
 */
function whoChanged(phrase, { record }) {
  if (!record.reviewed_at) return say(phrase, { who: phrases.theModel, when: "—" });
  return say(phrase, { who: record.reviewer ?? phrases.anotherTab, when: formatTime(record.reviewed_at) });
}

/**
 * Show a message above the note, or hide it for "".
 * @param {string} text
 */
export function notify(text, isFailure = false) {
  const notice = byId("notice");
  notice.hidden = !text;
  notice.textContent = text;
  notice.classList.toggle("failure", isFailure);
}

/**
 * Make a decision on the open note, then save and show the result.
 * @param {string} action The decision's name in the note's history.
 * @param {(draft: NoteRecord) => Mention | void} edit Changes the draft, and may return the next current mention.
 */
export async function decide(action, edit) {
  const { note, mention } = session;
  if (!note) return;
  const draft = draftOf(note.record);
  const nextMention = edit(draft);
  const record = recordOf(draft);
  // A change opens a finished note again, but accepting what it already has is no change.
  const staysDone =
    action !== "reopen" &&
    note.record.review === "done" &&
    haveSameLabels(recordOf({ ...draft, review: "done" }), note.record);
  const saved = staysDone || haveSameLabels(record, note.record) ? note : await commit(record, action);
  await showNote(saved, nextMention ? allMentions(record).indexOf(nextMention) : mention);
}

/**
 * Save a new record of the open note, so that it can be undone.
 * @param {NoteRecord} record
 * @param {string} action
 */
export async function commit(record, action) {
  const note = currentNote();
  const { mention } = session;
  const saved = await store.save(note, record, action);
  session.undoSteps.push({ key: note.key, mention, from: saved.record, to: note.record });
  session.redoSteps = [];
  return saved;
}

/**
 * Undo or redo one step. This is a decision like any other, so it is stored, and it never takes back another coder's.
 * @param {Step[]} steps
 * @param {Step[]} oppositeSteps
 * @param {string} action
 */
async function retrace(steps, oppositeSteps, action) {
  const step = steps.at(-1);
  if (!step) return;
  const note = await store.open(step.key);
  steps.pop();
  if (!haveSameLabels(note.record, step.from)) throw new Conflict(note);
  const saved = await store.save(note, step.to, action);
  oppositeSteps.push({ ...step, from: saved.record, to: note.record });
  await showNote(saved, step.mention);
}

export const undo = () => changeNote(() => retrace(session.undoSteps, session.redoSteps, "undo"));
export const redo = () => changeNote(() => retrace(session.redoSteps, session.undoSteps, "redo"));
/** @param {number} key */
export const openNote = (key) => changeNote(async () => showNote(await store.open(key)));

/** Show what another tab or coder has done, unless something is being typed: saving that then finds the conflict. */
export async function catchUp() {
  const shown = session.note;
  if (!shown) return;
  const latest = await store.peek(shown.key);
  const isBusy = session.waiting || document.querySelector("dialog[open], #tumours input:focus, button:active");
  if (!latest || isBusy || session.note !== shown) return;
  if (latest.revision !== shown.revision) {
    await showNote(latest, session.mention);
    notify(whoChanged("changedElsewhere", latest));
  } else {
    drawOtherCoders(latest);
    if (!byId("list").matches(":hover")) await drawList();
  }
}
