// Showing a note, and marking it done.
// Leaving a field saves it, and drawing at once would replace the button that is being pressed.
let released = Promise.resolve();
addEventListener("pointerdown", ({ target }) => {
  if (!target.closest("button:enabled")) return;
  released = new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(resolve), { once: true });
    setTimeout(resolve, 1000);
  });
});

async function showNote(note, mention) {
  await released;
  const isAnother = note?.key !== session.note?.key;
  const mentions = note ? mentionsOf(note.record) : [];
  const firstUndecided = Math.max(mentions.findIndex(({ review }) => !review), 0);
  session.note = note;
  setMention(Math.min(mention >= 0 ? mention : firstUndecided, mentions.length - 1));
  if (isAnother) {
    takeSelection();
    // The next key must not reach this note's control in the place of the last one's.
    if (document.activeElement.closest("article, aside")) document.activeElement.blur();
    session.tumour = byId("note").scrollTop = byId("findings").scrollTop = 0;
  }
  notify(note?.isContested ? phrases.contested : "");
  drawNote();
  const { progress } = await drawList();
  byId("no-note").textContent = !progress.total ? "" : progress.done === progress.total ? phrases.allDone : phrases.chooseNote;
}

function drawOthers({ others }) {
  Object.assign(byId("others"), { hidden: !others?.length, textContent: say("alsoOpen", { who: others?.join(", ") }) });
}

function drawNote() {
  document.body.classList.toggle("no-note", !session.note);
  byId("no-note").hidden = Boolean(session.note);
  byId("undo").disabled = !session.done.length;
  byId("redo").disabled = !session.undone.length;
  if (!session.note) return;
  const { record } = session.note;
  const isDone = record.review === "done";
  byId("note-id").textContent = record.id;
  fill("state", badge(record.review));
  const cells = Object.entries(record.columns ?? {}).filter(([, value]) => value !== null && value !== "");
  const lastChange = record.reviewed_at && joined(record.reviewer, timeOf(record.reviewed_at));
  byId("columns").textContent = joined(...cells.map(([name, value]) => `${name}: ${typeof value === "object" ? JSON.stringify(value) : value}`));
  const undecided = record.mentions.filter(({ review }) => !review).length;
  byId("remaining").textContent = undecided && !isDone ? say("remaining", { count: undecided }) : (lastChange ?? "");
  byId("done").firstChild.textContent = isDone ? phrases.reopen : phrases.done;
  byId("done").className = isDone ? "reopens" : "";
  drawOthers(session.note);
  drawText(record);
  keepingFocus(() => {
    if (registry) drawTumours(record);
    drawMentionList(record);
  });
  drawCurrentMention();
}

function toggleDone() {
  inTurn(async () => {
    const { record } = session.note;
    if (record.review === "done") return decide("reopen", () => null);
    const objections = ((registry && record.tumours) || []).flatMap((tumour) =>
      failing(objectionsTo(tumour, record)).map((reason) => element("li", {}, `${tumour.topography} ${tumour.morphology}: ${reasonText(reason)}`)),
    );
    if (objections.length) {
      // Keys that were typed ahead were meant for the next note.
      interruptions++;
      fill("objections", ...objections);
      if (!(await ask("confirmation"))) return;
    }
    await decide("done", markDone);
    await openNextUnfinished();
  });
}

byId("done").onclick = toggleDone;
byId("undo").onclick = undo;
byId("redo").onclick = redo;
byId("download").onclick = store.download;
byId("coder").onclick = askName;
byId("help").onclick = () => ask("help-view");
