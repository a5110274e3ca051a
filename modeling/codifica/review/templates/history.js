// Every version of a note, with who made it and when.
import { phrases } from "./data.js";
import { cell, dialogById, div, element, fill, showDialog, span } from "./dom.js";
import { haveSameLabels } from "./edits.js";
import { showNote } from "./note.js";
import { commit, currentNote, currentRecord, inTurn, store } from "./session.js";
import { formatTime, joinWithDots } from "./strings.js";
import { tumourLine } from "./tumours.js";
/** @import { NoteRecord, Version } from "./types.js" */

/**
 * Go back to an earlier record. This is a new decision, so no version is lost.
 * @param {NoteRecord} record
 */
function restore(record) {
  dialogById("history-view").close();
  inTurn(async () => showNote(await commit({ ...record, text: currentRecord().text }, "restore")));
}

/** @param {Version} version */
function versionRow({ record, action }) {
  const mentions = joinWithDots(...record.mentions.map(({ text, code }) => `${text} ${code ?? ""}`));
  const isCurrent = haveSameLabels(record, currentRecord()) && record.reviewed_at === currentRecord().reviewed_at;
  const button = element("button", { onclick: () => restore(record) }, phrases.restore);
  return element(
    "tr",
    {},
    cell("tight", record.reviewed_at && formatTime(record.reviewed_at)),
    cell("tight", action === "predicted" ? record.model?.split("@")[0] : record.reviewer),
    cell("tight", phrases.actions[action] ?? action),
    cell("", ...(record.tumours ?? []).map(tumourLine), div("quiet", mentions)),
    cell("tight", isCurrent ? span("quiet", phrases.currentVersion) : button),
  );
}

export function showHistory() {
  inTurn(async () => {
    const versions = await store.history(currentNote());
    fill("versions", ...versions.map(versionRow).reverse());
    showDialog("history-view");
  });
}
