// The entry point of the workstation's page, which also shows a patient's primaries and their reports in order.
import { phrases } from "./data.js";
import { byId, cell, dialogById, div, element, fill, paragraph, showDialog, span } from "./dom.js";
import { addNoteKeys } from "./keys.js";
import { findingsOf } from "./list.js";
import { projectStore, requestJson } from "./project_store.js";
import { currentNote, inTurn, notify, openNote, session } from "./session.js";
import { startPage } from "./start.js";
import { badge, formatDay, reasonText } from "./strings.js";
import { tumourLine } from "./tumours.js";
/** @import { Note, Tumour } from "./types.js" */

/** @typedef {Tumour & { date: string | null, reports: string[] }} Primary `reports` holds the ids of its notes. */

/**
 * @param {Primary} primary
 * @param {number} index
 */
function primaryRow(primary, index) {
  const sources = div("quiet", `${phrases.reports}: ${primary.reports.join(", ")}`);
  const reasons = (primary.reasons ?? []).map((reason) => paragraph("notice", reasonText(reason)));
  const details = cell("", tumourLine(primary), sources, ...reasons);
  return element("tr", {}, cell("tight code", `${index + 1}`), cell("tight", formatDay(primary.date)), details);
}

/** @param {Note} report */
function reportRow({ key, date, record }) {
  const link = element("button", { autofocus: key === currentNote().key }, record.id);
  link.onclick = () => {
    dialogById("patient-view").close();
    openNote(key);
  };
  const findings = record.tumours?.length ? record.tumours.map(tumourLine) : [span("quiet", findingsOf(record))];
  return element(
    "tr",
    {},
    cell("tight", formatDay(date)),
    cell("tight", link),
    cell("tight", badge(record.review)),
    cell("", ...findings),
  );
}

function showPatient() {
  inTurn(async () => {
    const { note } = session;
    if (!note?.patient) return notify(phrases.noPatient);
    /** @type {{ reports: Note[], primaries: Primary[] }} */
    const { reports, primaries } = await requestJson("GET", `notes/${note.key}/patient`);
    const none = !primaries.length && element("tr", {}, cell("quiet", phrases.noPrimaries));
    byId("patient-id").textContent = `${phrases.patient} ${note.patient}`;
    fill("primaries", none, ...primaries.map((primary, index) => primaryRow(primary, index)));
    fill("reports", ...reports.map(reportRow));
    showDialog("patient-view");
  });
}

byId("patient").onclick = showPatient;
addNoteKeys({ v: showPatient });
startPage(projectStore);
