// The keyboard, and the rule that a decision falls only on the note that the coder sees.
import { vocabulary } from "./data.js";
import { focusAndSelect, showDialog, targetOf } from "./dom.js";
import { swallow } from "./gestures.js";
import { showHistory } from "./history.js";
import { stepNote } from "./list.js";
import {
  accept,
  addSelection,
  moveToSelection,
  recode,
  reject,
  setAttribute,
  stepMention,
  takeRunnerUp,
} from "./mentions.js";
import { toggleDone } from "./note.js";
import { redo, refusesDecision, session, setFailure, store, undo } from "./session.js";
import { stepSelectionEnd, stepWord, takeSelection } from "./text.js";
import { addTumour, goToStage, pickField } from "./tumours.js";

/** @typedef {Record<string, ((event: KeyboardEvent) => unknown) | undefined>} Keys Actions by key, in lower case. */

/** @type {Keys} */
const CONTROL_KEYS = { z: ({ shiftKey }) => (shiftKey ? redo() : undo()), y: redo };
/** @type {Keys} */
const PAGE_KEYS = {
  u: undo,
  y: redo,
  d: () => store.download(),
  f: () => focusAndSelect("search"),
  "?": () => showDialog("help-view"),
  n: () => stepNote(1),
  p: () => stepNote(-1),
};
/** @type {Keys} */
const NOTE_KEYS = {
  a: accept,
  r: reject,
  c: recode,
  m: addSelection,
  e: moveToSelection,
  x: () => vocabulary.flags.includes("negated") && setAttribute("negated"),
  t: toggleDone,
  h: showHistory,
  1: () => takeRunnerUp(0),
  2: () => takeRunnerUp(1),
  3: () => takeRunnerUp(2),
};
/** @type {Keys} */
export const TUMOUR_KEYS = {
  s: () => pickField(session.tumour, "topography"),
  o: () => pickField(session.tumour, "morphology"),
  g: () => pickField(session.tumour, "grade"),
  l: () => pickField(session.tumour, "laterality"),
  i: () => goToStage(session.tumour),
  "+": addTumour,
};
/**
 * These keys decide nothing, so they may be held down.
 * @type {Keys}
 */
const MOVING_KEYS = {
  j: () => stepMention(1),
  k: () => stepMention(-1),
  arrowdown: () => stepMention(1),
  arrowup: () => stepMention(-1),
  arrowright: ({ shiftKey }) => (shiftKey ? stepSelectionEnd(1) : stepWord(1)),
  arrowleft: ({ shiftKey }) => (shiftKey ? stepSelectionEnd(-1) : stepWord(-1)),
};

// A drop-down list takes the keys of whoever came to it by Tab. After the mouse, they stay the page's.
let cameByTab = false;

/**
 * Make more keys work while a note is open.
 * @param {Keys} keys
 */
export function addNoteKeys(keys) {
  Object.assign(NOTE_KEYS, keys);
}

/**
 * @param {KeyboardEvent} event
 * @param {string} key
 */
function actionFor(event, key) {
  if (event.altKey) return undefined;
  if (event.ctrlKey || event.metaKey) return CONTROL_KEYS[key];
  if (!session.note) return PAGE_KEYS[key];
  return PAGE_KEYS[key] ?? NOTE_KEYS[key] ?? MOVING_KEYS[key];
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (session.isStalled || document.querySelector("dialog[open]")) return;
  const target = targetOf(event);
  // A browser's autofill sends events that have no key.
  const key = event.key?.toLowerCase() ?? "";
  cameByTab ||= key === "tab";
  if (key === "escape" || (key === "enter" && target.matches("#tumours input"))) {
    event.preventDefault();
    if (target === document.body) setFailure(null);
    target.blur();
    if (key === "escape") takeSelection();
    return;
  }
  if (target.matches("textarea, input:not([type=checkbox])") || (cameByTab && target.matches("select"))) return;
  const action = actionFor(event, key);
  if (!action) return;
  event.preventDefault();
  if (target.matches("select")) target.blur();
  if (key in NOTE_KEYS && refusesDecision()) return;
  if (!event.repeat || key in MOVING_KEYS) action(event);
}

/** @param {MouseEvent} event */
function ignoreEarlyClick(event) {
  if (targetOf(event).closest("#mention, aside") && refusesDecision()) swallow(event);
}

export function setUpKeys() {
  addEventListener("pointerdown", () => (cameByTab = false));
  addEventListener("keydown", onKey);
  addEventListener("click", ignoreEarlyClick, { capture: true });
}
