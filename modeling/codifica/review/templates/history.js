// Every version of a note, with who made it and when. Going back to one is a new decision, so none is lost.
function restore({ record }) {
  byId("history-view").close();
  inTurn(async () => showNote(await commit({ ...record, text: session.note.record.text }, "restore")));
}

function versionRow(version) {
  const { record, action } = version;
  const mentions = joined(...record.mentions.map(({ text, code }) => `${text} ${code ?? ""}`));
  const isCurrent = sameLabels(record, session.note.record) && record.reviewed_at === session.note.record.reviewed_at;
  const button = isCurrent ? span("quiet", phrases.currentVersion) : element("button", { onclick: () => restore(version) }, phrases.restore);
  return element(
    "tr",
    {},
    cell("tight", record.reviewed_at && timeOf(record.reviewed_at)),
    cell("tight", action === "predicted" ? record.model?.split("@")[0] : record.reviewer),
    cell("tight", phrases.actions[action] ?? action),
    cell("", ...(record.tumours ?? []).map(tumourLine), element("div", { className: "quiet" }, mentions)),
    cell("tight", button),
  );
}

function showHistory() {
  inTurn(async () => {
    fill("versions", ...(await store.history(session.note)).map(versionRow).reverse());
    ask("history-view");
  });
}

byId("history").onclick = showHistory;
