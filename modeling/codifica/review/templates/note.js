// Showing a note, and marking it done.
import { failing } from "./checks.js";
import { phrases, registry } from "./data.js";
import { buttonById, byId, element, fill, focused, keepingFocus, required, showDialog, targetOf } from "./dom.js";
import { allMentions, markDone, objectionsTo } from "./edits.js";
import { drawList, openNextUnfinished } from "./list.js";
import { drawCurrentMention, drawMentionList, setCurrentMention } from "./mentions.js";
import { currentRecord, decide, dropWaitingInput, inTurn, notify, session } from "./session.js";
import { badge, formatTime, joinWithDots, reasonText, say } from "./strings.js";
import { drawText, takeSelection } from "./text.js";
import { drawTumours } from "./tumours.js";
/** @import { Note, NoteRecord } from "./types.js" */

/**
 * Resolves once no button is held down. Leaving a field saves it, and drawing at once would replace the button that
 * is being pressed.
 * @type {Promise<unknown>}
 */
let buttonReleased = Promise.resolve();

/**
 * Make a note the open one, and draw it and the list.
 * @param {Note | null} note
 * @param {number} mentionIndex The mention to make current, or -1 for the first that is undecided.
 */
export async function showNote(note, mentionIndex = -1) {
  await buttonReleased;
  const isAnotherNote = note?.key !== session.note?.key;
  const mentions = note ? allMentions(note.record) : [];
  const firstUndecided = mentions.findIndex(({ review }) => !review);
  const wanted = mentionIndex >= 0 ? mentionIndex : Math.max(firstUndecided, 0);
  session.note = note;
  setCurrentMention(Math.min(wanted, mentions.length - 1));
  if (isAnotherNote) {
    takeSelection();
    // The next key must not reach this note's control in the place of the last one's.
    if (focused().closest("article, aside")) focused().blur();
    session.tumour = 0;
    byId("note").scrollTop = byId("findings").scrollTop = 0;
  }
  notify(note?.isContested ? phrases.contested : "");
  drawNote();
  const { done, total } = (await drawList()).progress;
  const advice = done === total ? phrases.allDone : phrases.chooseNote;
  byId("no-note").textContent = total ? advice : "";
}

/** @param {Note} note */
export function drawOtherCoders({ others = [] }) {
  byId("others").hidden = !others.length;
  byId("others").textContent = say("alsoOpen", { who: others.join(", ") });
}

/** @param {NoteRecord} record */
function drawHeading({ id, review, columns = {} }) {
  byId("note-id").textContent = id;
  fill("state", badge(review));
  const cells = Object.entries(columns)
    .filter(([, value]) => value !== null && value !== "")
    .map(([name, value]) => `${name}: ${typeof value === "object" ? JSON.stringify(value) : value}`);
  byId("columns").textContent = joinWithDots(...cells);
}

/** @param {NoteRecord} record */
function drawFooter(record) {
  const isDone = record.review === "done";
  const undecided = record.mentions.filter(({ review }) => !review).length;
  const lastChange = record.reviewed_at ? joinWithDots(record.reviewer, formatTime(record.reviewed_at)) : "";
  byId("remaining").textContent = undecided && !isDone ? say("remaining", { count: undecided }) : lastChange;
  required(byId("done").firstChild).textContent = isDone ? phrases.reopen : phrases.done;
  byId("done").classList.toggle("reopens", isDone);
}

export function drawNote() {
  const { note } = session;
  document.body.classList.toggle("no-note", !note);
  byId("no-note").hidden = Boolean(note);
  buttonById("undo").disabled = !session.undoSteps.length;
  buttonById("redo").disabled = !session.redoSteps.length;
  if (!note) return;
  drawHeading(note.record);
  drawFooter(note.record);
  drawOtherCoders(note);
  drawText(note.record);
  keepingFocus(() => {
    if (registry) drawTumours(note.record);
    drawMentionList(note.record);
  });
  drawCurrentMention();
}

/**
 * Return a list item for each check that one of a note's tumours fails.
 * @param {NoteRecord} record
 */
function objectionItems(record) {
  if (!registry) return [];
  return (record.tumours ?? []).flatMap((tumour) => {
    const reasons = failing(objectionsTo(tumour, record));
    return reasons.map((reason) =>
      element("li", {}, `${tumour.topography} ${tumour.morphology}: ${reasonText(reason)}`),
    );
  });
}

/** Mark the open note done and go on to the next, or reopen the note if it is done. */
export function toggleDone() {
  inTurn(async () => {
    const record = currentRecord();
    // A draft's state is "started", so reopening needs no edit.
    if (record.review === "done") return decide("reopen", () => {});
    const objections = objectionItems(record);
    if (objections.length) {
      // Keys that were typed ahead were meant for the next note.
      dropWaitingInput();
      fill("objections", ...objections);
      if (!(await showDialog("confirmation"))) return;
    }
    await decide("done", markDone);
    await openNextUnfinished();
  });
}

export function setUpNote() {
  byId("done").onclick = toggleDone;
  addEventListener("pointerdown", (event) => {
    if (!targetOf(event).closest("button:enabled")) return;
    buttonReleased = new Promise((resolve) => {
      for (const type of ["pointerup", "pointercancel"])
        addEventListener(type, () => setTimeout(resolve), { once: true });
      setTimeout(resolve, 1000);
    });
  });
}
