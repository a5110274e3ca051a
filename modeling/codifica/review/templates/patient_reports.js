// The timeline of a patient's reports, and the text of one of them with the evidence that it gives.
import { phrases } from "./data.js";
import { buttonRow, byId, element, fill, reveal, span } from "./dom.js";
import { fieldName } from "./patient_fields.js";
import { colourOf, numberOf, pointAtField } from "./patient_primaries.js";
import { ask, currentPatient, desk, inTurn } from "./patient_session.js";
import { charactersOf, excerpt, formatDay, joinWithDots } from "./strings.js";
/** @import { Patient, Primary, Report, ReportedTumour } from "./patient_types.js" */

/**
 * The report on show. Only its text is fetched, since a patient may have thousands.
 * @type {{ note: number, text: string } | null}
 */
let onShow = null;

export const shownNote = () => (desk.patient ? onShow?.note : undefined);
/** @param {number | undefined} note */
export const reportOf = (note) => desk.patient?.reports.find((report) => report.note === note);
/** @param {Report} report */
const fateOf = ({ fate }) => fate && (phrases.fates[fate] ?? fate);

/**
 * Return a report's tumour in the colour of its primary.
 * @param {Primary} primary
 * @param {ReportedTumour} tumour
 */
export function tumourChip(primary, { topography, morphology }) {
  return span(`chip ${colourOf(primary)}`, numberOf(primary), ` ${topography} ${morphology}`);
}

/** @param {Patient} patient */
export function drawTimeline({ reports, primaries }) {
  /** @type {Map<number, [Primary, ReportedTumour][]>} */
  const tumoursByNote = new Map(reports.map(({ note }) => [note, []]));
  for (const primary of primaries) {
    for (const tumour of primary.tumours) tumoursByNote.get(tumour.note)?.push([primary, tumour]);
  }
  const rows = document.createDocumentFragment();
  for (const report of reports) {
    const tumours = tumoursByNote.get(report.note) ?? [];
    const className = report.fate ? "struck" : tumours.length ? colourOf(tumours[0][0]) : "";
    const row = buttonRow(
      { id: `report-${report.note}`, className, tabIndex: -1, onclick: () => inTurn(() => showReport(report.note)) },
      span("day", formatDay(report.date)),
      element("b", { className: "line", title: report.id }, report.id),
      ...tumours.map(([primary, tumour]) => tumourChip(primary, tumour)),
      !tumours.length && span("quiet", fateOf(report) ?? phrases.notReportable),
    );
    rows.append(row);
  }
  fill("timeline", rows);
}

/**
 * Show one of the open patient's reports, with the current field's evidence highlighted if it is there.
 * @param {number} note
 */
export async function showReport(note) {
  const report = reportOf(note);
  if (!report) return;
  if (note !== onShow?.note) {
    onShow = { note, text: await ask("text", { note }) };
    byId("note").scrollTop = 0;
  }
  byId("report-id").textContent = report.id;
  byId("report-state").textContent = joinWithDots(formatDay(report.date), fateOf(report));
  document.querySelector("#timeline [aria-current]")?.removeAttribute("aria-current");
  byId(`report-${note}`).ariaCurrent = "true";
  reveal(byId(`report-${note}`).parentElement, byId("timeline"));
  drawEvidence(onShow);
}

/** @param {{ note: number, text: string }} report */
function drawEvidence({ note, text }) {
  const places = currentPatient().primaries.flatMap((primary) =>
    primary.evidence.filter((place) => place.note === note).map((place) => ({ ...place, primary })),
  );
  const offsets = places.flatMap(({ start, end }) => [start, end]);
  const edges = [...new Set([0, charactersOf(text).length, ...offsets])].sort((a, b) => a - b);
  const pieces = edges.slice(1).map((end, index) => {
    const words = excerpt(text, edges[index], end);
    const covering = places.filter((place) => place.start <= edges[index] && end <= place.end);
    if (!covering.length) return words;
    const ofCurrent = covering.filter(({ primary }) => primary.id === desk.primary);
    const { primary, field } = ofCurrent.at(0) ?? covering[0];
    const title = joinWithDots(...new Set(covering.map((place) => fieldName(place.field))));
    const onclick = () => pointAtField(primary, field);
    const mark = element("mark", { className: colourOf(primary), title, onclick }, words);
    if (ofCurrent.some((place) => place.field === desk.field)) mark.classList.add("pointed");
    return mark;
  });
  fill("note", ...pieces);
  reveal(document.querySelector("#note .pointed") ?? document.querySelector("#note mark"), byId("note"));
}

/** @param {1 | -1} step */
export function stepReport(step) {
  inTurn(async () => {
    const { reports } = currentPatient();
    const report = reports[reports.findIndex(({ note }) => note === shownNote()) + step];
    if (report) await showReport(report.note);
  });
}
