// The entry point of the patients' page: its buttons, its keys, and its export.
import { askName, coder, setUpCoder } from "./coder.js";
import { announceLeaving, POLL_MILLISECONDS, sendOnce } from "./connection.js";
import { phrases } from "./data.js";
import { byId, focusAndSelect, inputById, saveFile, showDialog, targetOf } from "./dom.js";
import { setUpGestures } from "./gestures.js";
import { linkedNote, linkTo } from "./links.js";
import { isTooSoon, mergePrimary, splitPrimary, toggleConfirmed, toggleExcluded } from "./patient_decisions.js";
import { addFact, editField, FIELD_KEYS, setUpValueDialog } from "./patient_fields.js";
import { showChanges } from "./patient_history.js";
import { stepField, stepPrimary } from "./patient_primaries.js";
import { drawQueue, openNextFree, setUpQueue, stepPatient, toggleKind } from "./patient_queue.js";
import { shownNote, stepReport } from "./patient_reports.js";
import { catchUp, desk, dismissFailure, drawStatus, fetchPatient, inTurn, Refusal, undo } from "./patient_session.js";
import { showPatient } from "./patient_view.js";
import { setUpPicker } from "./picker.js";

/** @typedef {Record<string, (() => unknown) | undefined>} Actions Actions by key, in lower case. */

/** @type {Record<string, string | undefined>} */
const FILE_NAMES = { canreg: "primaries-canreg.txt", encr: "primaries-encr.csv", fhir: "primaries-fhir.json" };

/** @type {Actions} */
const PAGE_KEYS = {
  n: () => stepPatient(1),
  p: () => stepPatient(-1),
  q: toggleKind,
  f: () => focusAndSelect("search"),
  u: undo,
  v: goToNotes,
  d: exportPrimaries,
  "?": () => showDialog("help-view"),
};
/** @type {Actions} */
const PATIENT_KEYS = {
  ...Object.fromEntries(Object.entries(FIELD_KEYS).map(([field, key]) => [key, () => editField(field)])),
  "+": addFact,
  t: toggleConfirmed,
  x: toggleExcluded,
  m: mergePrimary,
  e: splitPrimary,
  a: () => document.getElementById("see-other-0")?.focus(),
  h: showChanges,
};
/**
 * These keys decide nothing, so they may be held down.
 * @type {Actions}
 */
const MOVING_KEYS = {
  arrowdown: () => stepField(1),
  arrowup: () => stepField(-1),
  arrowright: () => stepReport(1),
  arrowleft: () => stepReport(-1),
  j: () => stepPrimary(1),
  k: () => stepPrimary(-1),
};

/** Open the report on show in the notes' page, once every decision is stored. */
function goToNotes() {
  inTurn(() => (desk.unsaved ? goToNotes() : location.assign(linkTo("./", shownNote()))));
}

async function exportPrimaries() {
  const format = await showDialog("export-view");
  if (!format) return;
  inTurn(async () => {
    drawStatus(phrases.exporting);
    // A second try could find that nothing has changed since the first, and give an empty file.
    const request = { format, changed_only: inputById("changed-only").checked, coder };
    const response = await sendOnce("POST", "register/export", request);
    if (!response?.ok) throw new Refusal(phrases.notExported);
    saveFile(response.content, FILE_NAMES[format] ?? `primaries.${format}`);
  });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (desk.isStalled || document.querySelector("dialog[open]")) return;
  // A dialog's field can keep the focus for a moment after the dialog has closed, and must not take the next key.
  const isTyping = targetOf(event).id === "search";
  // A browser's autofill sends events that have no key.
  const pressed = event.key?.toLowerCase() ?? "";
  if (pressed === "escape" && !isTyping) dismissFailure();
  if (pressed === "escape") return targetOf(event).blur();
  const isCommand = event.ctrlKey || event.metaKey;
  if (isTyping || event.altKey || (isCommand && pressed !== "z")) return;
  const key = isCommand ? "u" : pressed;
  const action = PAGE_KEYS[key] ?? (desk.patient && (PATIENT_KEYS[key] ?? MOVING_KEYS[key]));
  if (key.length === 1 && !event.repeat && isTooSoon(key in PATIENT_KEYS)) return event.preventDefault();
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key in MOVING_KEYS) action();
}

/** Show the patient of the note that the link names, or else the first in the queue whom no other coder has open. */
async function openFirstPatient() {
  const note = linkedNote();
  // This also shows whether a token is needed, so that one dialog asks for the name and the token.
  await drawQueue();
  while (!coder) await askName();
  if (note === undefined) await openNextFree();
  else await showPatient(await fetchPatient({ note }), note);
}

setUpCoder();
setUpGestures();
setUpPicker();
setUpQueue();
setUpValueDialog();
byId("done").onclick = () => isTooSoon(true) || toggleConfirmed();
byId("exclude").onclick = () => isTooSoon(true) || toggleExcluded();
byId("merge").onclick = mergePrimary;
byId("split").onclick = splitPrimary;
byId("history").onclick = showChanges;
byId("saving").onclick = dismissFailure;
byId("undo").onclick = undo;
byId("notes").onclick = byId("open-note").onclick = goToNotes;
byId("download").onclick = exportPrimaries;
byId("help").onclick = () => showDialog("help-view");
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => desk.unsaved && event.preventDefault());
announceLeaving();
setInterval(catchUp, POLL_MILLISECONDS);
inTurn(openFirstPatient);
