// What a coder decides of a whole primary: to confirm, exclude, merge or split it.
import { siteLabel } from "./codes.js";
import { phrases } from "./data.js";
import { answerDialog, byId, element, fill, showDialog } from "./dom.js";
import { pickName } from "./patient_fields.js";
import { isOpenPrimary, primaryName, select } from "./patient_primaries.js";
import { openNextFree } from "./patient_queue.js";
import { reportOf, shownNote, tumourChip } from "./patient_reports.js";
import { currentPatient, currentPrimary, decide, desk, inTurn, notify } from "./patient_session.js";
import { formatDay, joinWithDots, say } from "./strings.js";

/** For this long after the page has moved on by itself, the coder cannot yet have seen what a key would change. */
const SETTLING_MILLISECONDS = 500;

let isMovingOn = false;
let movedAt = -Infinity;
let isIgnoringInput = false;

/**
 * Return whether an input comes too soon after a confirmation to be meant for what the page shows, and if so say so.
 * Once one is ignored, all are until the typing pauses, since they may be the letters of a word for a dialog.
 * @param {boolean} isEdit False for an input that does not change the open patient.
 */
export function isTooSoon(isEdit) {
  const isSettling = isMovingOn || Date.now() - movedAt < SETTLING_MILLISECONDS;
  isIgnoringInput = isSettling && (isEdit || isIgnoringInput);
  if (isIgnoringInput) {
    movedAt = Date.now();
    notify(phrases.keyIgnored);
  }
  return isIgnoringInput;
}

/** Go to the patient's next primary that waits for a coder, or else to the next patient. */
async function moveOn() {
  const { key, primaries, similar } = currentPatient();
  const next = primaries.find(isOpenPrimary);
  if (next) select(next);
  else if (similar.length) notify(phrases.proposalWaits);
  else await openNextFree();
  if (next || desk.patient?.key !== key) movedAt = Date.now();
  if (isIgnoringInput) notify(phrases.keyIgnored);
}

/** Confirm the current primary and move on, or reopen it if it is confirmed. */
export function toggleConfirmed() {
  const primary = currentPrimary();
  if (!primary) return;
  if (primary.review) return decide(currentPatient(), { action: "reopen", primary: primary.id });
  isMovingOn = true;
  decide(currentPatient(), { action: "confirm", primary: primary.id }, moveOn);
  inTurn(() => (isMovingOn = false));
}

export function toggleExcluded() {
  const primary = currentPrimary();
  if (primary) decide(currentPatient(), { action: primary.excluded ? "include" : "exclude", primary: primary.id });
}

/** Ask which primary the current one belongs to, and merge it into that. */
export async function mergePrimary() {
  const patient = currentPatient();
  const primary = currentPrimary();
  if (!primary || patient.primaries.length < 2) return notify(phrases.nothingToMerge);
  const others = patient.primaries.filter(({ id }) => id !== primary.id);
  const names = others.map((other) => [other.id, joinWithDots(primaryName(other), siteLabel(other.topography))]);
  const into = await pickName(Object.fromEntries(names), say("mergeTitle", { primary: primaryName(primary) }));
  const showMerged = () => select(currentPatient().primaries.find(({ id }) => id === into));
  if (into) decide(patient, { action: "merge", primary: primary.id, into }, showMerged);
}

/** Ask which of the current primary's tumours are another primary, and split them off. */
export async function splitPrimary() {
  const patient = currentPatient();
  const primary = currentPrimary();
  if (!primary || primary.tumours.length < 2) return notify(phrases.nothingToSplit);
  const boxes = primary.tumours.map(() => element("input", { type: "checkbox" }));
  const rows = primary.tumours.map((tumour, index) => {
    const report = reportOf(tumour.note);
    const name = ` ${joinWithDots(formatDay(report?.date), report?.id)} `;
    return element("label", {}, boxes[index], name, tumourChip(primary, tumour));
  });
  const ticked = () => primary.tumours.filter((_, index) => boxes[index].checked);
  fill("split-tumours", ...rows);
  byId("bad-split").textContent = "";
  byId("split-form").onsubmit = (event) => {
    event.preventDefault();
    if (ticked().length && ticked().length < boxes.length) answerDialog("split-view", "split");
    else byId("bad-split").textContent = phrases.badSplit;
  };
  const answered = showDialog("split-view");
  boxes[primary.tumours.findIndex(({ note }) => note === shownNote())]?.focus();
  if (!(await answered)) return;
  const tumours = ticked().map(({ note, index }) => ({ note, index }));
  decide(patient, { action: "split", primary: primary.id, tumours });
}
