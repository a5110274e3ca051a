// A patient's primaries, and their reports in order.
function showPatient() {
  inTurn(async () => {
    if (!session.note?.patient) return notify(phrases.noPatient);
    const { reports, primaries } = await store.patient(session.note);
    const ids = new Map(reports.map(({ key, record }) => [String(key), record.id]));
    const primaryRow = (primary, index) => {
      const reasons = (primary.reasons ?? []).map((reason) => element("p", { className: "notice" }, reasonText(reason)));
      const sources = element("div", { className: "quiet" }, `${phrases.reports}: ${primary.reports.map((key) => ids.get(key)).join(", ")}`);
      return element("tr", {}, cell("tight code", `${index + 1}`), cell("tight", dayOf(primary.date)), cell("", tumourLine(primary), sources, ...reasons));
    };
    const reportRow = ({ key, date, record }) => {
      const onclick = () => (byId("patient-view").close(), openNote(key));
      const link = element("button", { onclick, autofocus: key === session.note.key }, record.id);
      const tumours = record.tumours?.length ? record.tumours.map(tumourLine) : [span("quiet", findingsOf(record))];
      return element("tr", {}, cell("tight", dayOf(date)), cell("tight", link), cell("tight", badge(record.review)), cell("", ...tumours));
    };
    byId("patient-id").textContent = `${phrases.patient} ${session.note.patient}`;
    fill("primaries", ...(primaries.length ? primaries.map(primaryRow) : [element("tr", {}, cell("quiet", phrases.noPrimaries))]));
    fill("reports", ...reports.map(reportRow));
    ask("patient-view");
  });
}

byId("patient").onclick = showPatient;
