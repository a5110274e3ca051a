// The coder and the open note, and the one way in which a decision is made, stored and undone.
import { phrases } from "./data.js";
import { browserStorage, byId, focused, inputById, required, showDialog } from "./dom.js";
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
  coder: "",
  /** @type {Step[]} */
  undoSteps: [],
  /** @type {Step[]} */
  redoSteps: [],
  /** The number of inputs that are not yet carried out. */
  waiting: 0,
  /** True while the server cannot be reached or cannot write. */
  isStalled: false,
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
  addEventListener("beforeunload", (event) => store.isUnsaved() && event.preventDefault());
  setCoder(browserStorage("sessionStorage")?.getItem("codifica:coder") ?? "");
  inTurn(async () => {
    await store.start();
    const { notes } = await drawList();
    const firstFree = notes.find(({ others }) => !others?.length) ?? notes.at(0);
    const key = store.lastOpened() ?? firstFree?.key;
    await showNote(key === undefined ? null : await store.open(key));
  });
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

export const undo = () => inTurn(() => retrace(session.undoSteps, session.redoSteps, "undo"));
export const redo = () => inTurn(() => retrace(session.redoSteps, session.undoSteps, "redo"));
/** @param {number} key */
export const openNote = (key) => inTurn(async () => showNote(await store.open(key)));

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

export async function askName() {
  const field = inputById("name");
  field.value = session.coder || (browserStorage("localStorage")?.getItem("codifica:coder") ?? "");
  const answered = showDialog("sign-in");
  field.select();
  if (await answered) setCoder(field.value.trim());
}

/** @param {string} name */
function setCoder(name) {
  session.coder = name;
  byId("coder").textContent = name || phrases.coder;
  if (!name) return;
  browserStorage("sessionStorage")?.setItem("codifica:coder", name);
  try {
    browserStorage("localStorage")?.setItem("codifica:coder", name);
  } catch {
    // The storage is full, and the name is only a convenience.
  }
}
