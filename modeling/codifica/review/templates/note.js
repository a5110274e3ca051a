// Showing a note, and marking it done.
import { failing } from "./checks.js";
import { phrases, registry } from "./data.js";
import {
  answerDialog,
  buttonById,
  byId,
  dialogById,
  element,
  fill,
  focused,
  keepingFocus,
  pointerReleased,
  required,
  showDialog,
} from "./dom.js";
import { allMentions, markDone, objectionsTo } from "./edits.js";
import { drawHeading } from "./heading.js";
import { drawList, openNextUnfinished } from "./list.js";
import { drawCurrentMention, drawMentionList, setCurrentMention } from "./mentions.js";
import { changeNote, currentRecord, decide, dropWaitingInput, notify, session } from "./session.js";
import { formatTime, joinWithDots, reasonText, say } from "./strings.js";
import { drawText, keepingSelection, takeSelection } from "./text.js";
import { drawTumours, missingTumours } from "./tumours.js";
/** @import { Note, NoteRecord } from "./types.js" */

/** No one reads a note this soon after it appears, so a key within this time was meant for the one that was finished. */
const GLANCE_MILLISECONDS = 250;

/**
 * Make a note the open one, and draw it and the list.
 * @param {Note | null} note
 * @param {number} mentionIndex The mention to make current, or -1 for the first that is undecided.
 */
export async function showNote(note, mentionIndex = -1) {
  await pointerReleased();
  const isAnotherNote = note?.key !== session.note?.key;
  const mentions = note ? allMentions(note.record) : [];
  const firstUndecided = mentions.findIndex(({ review }) => !review);
  const wanted = mentionIndex >= 0 ? mentionIndex : Math.max(firstUndecided, 0);
  session.note = note;
  setCurrentMention(Math.min(wanted, mentions.length - 1));
  if (isAnotherNote) {
    takeSelection();
    if (dialogById("picker").open) answerDialog("picker", "");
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
  keepingSelection(() => {
    drawText(note.record);
    keepingFocus(() => {
      if (registry) drawTumours(note.record);
      drawMentionList(note.record);
    });
    drawCurrentMention();
  });
}

/**
 * Return a list item for each check that one of a note's tumours fails, and for each cancer that has no tumour.
 * @param {NoteRecord} record
 */
function objectionItems(record) {
  if (!registry) return [];
  const failures = (record.tumours ?? []).flatMap((tumour) => {
    const reasons = failing(objectionsTo(tumour, record));
    return reasons.map((reason) => `${tumour.topography} ${tumour.morphology}: ${reasonText(reason)}`);
  });
  return [...failures, ...missingTumours(record)].map((text) => element("li", {}, text));
}

/** Mark the open note done and go on to the next, or reopen the note if it is done. */
export function toggleDone() {
  // A field that was refused has not been saved.
  if (![...byId("findings").querySelectorAll("input")].every((field) => field.reportValidity())) return;
  changeNote(async () => {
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
    // After the last note too, which a second press would reopen.
    await new Promise((resolve) => setTimeout(resolve, GLANCE_MILLISECONDS));
  });
}

export function setUpNote() {
  byId("done").onclick = toggleDone;
}
