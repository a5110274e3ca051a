// The open note, and the one way in which a decision is made, stored and undone.
// A note is {key, revision, record}. `store` is the page's own or the workstation's server.
const session = { note: null, mention: -1, tumour: 0, coder: "", undone: [], done: [], waiting: 0, isStalled: false };
let lastStep = Promise.resolve();
let interruptions = 0;

// The note has changed elsewhere since it was opened here.
class Conflict extends Error {
  constructor(current) {
    super();
    this.current = current;
  }
}

// Input is carried out in order, each step on what the one before left. What waits behind a failure is dropped.
function inTurn(step) {
  if (session.isStalled) return;
  const before = interruptions;
  session.waiting++;
  document.body.ariaBusy = "true";
  lastStep = lastStep
    .then(() => before === interruptions && step())
    .catch(reportFailure)
    .finally(() => (document.body.ariaBusy = String(--session.waiting > 0)));
}

function reportFailure(error) {
  interruptions++;
  if (error instanceof Conflict) return showNote(error.current).then(() => notify(changedBy("conflict", error.current), true));
  drawNote();
  notify(phrases.notSaved, true);
  reportError(error);
}

function changedBy(phrase, { record }) {
  const [who, when] = record.reviewed_at ? [record.reviewer ?? phrases.anotherTab, timeOf(record.reviewed_at)] : [phrases.theModel, "—"];
  return say(phrase, { who, when });
}

function notify(text, isFailure = false) {
  Object.assign(byId("notice"), { hidden: !text, textContent: text, className: `notice ${isFailure ? "failure" : ""}` });
}

// `edit` changes a draft, and may give the mention that is to be the current one.
async function decide(action, edit) {
  const { note, mention } = session;
  if (!note) return;
  const draft = draftOf(note.record);
  const chosen = edit(draft, draft.mentions[mention]);
  const record = finished(draft);
  // A change opens a finished note again, but accepting what it already has is none.
  const isIdle = action !== "reopen" && note.record.review === "done" && sameLabels(finished({ ...draft, review: "done" }), note.record);
  const saved = isIdle || sameLabels(record, note.record) ? note : await commit(record, action);
  await showNote(saved, chosen ? mentionsOf(record).indexOf(chosen) : mention);
}

async function commit(record, action) {
  const { note, mention } = session;
  const saved = await store.save(note, record, action);
  session.done.push({ key: note.key, mention, from: saved.record, to: note.record });
  session.undone = [];
  return saved;
}

// Whoever wrote them down, and in whatever order of fields.
function sameLabels(first, second) {
  const ignored = ["text", "columns", "description", "reviewer", "reviewed_at"];
  const plain = (key, value) => {
    if (ignored.includes(key) || value == null || value.length === 0) return undefined;
    return typeof value === "object" && !Array.isArray(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  };
  return JSON.stringify(first, plain) === JSON.stringify(second, plain);
}

// Undoing is a decision like any other, so it is stored, and it never takes back another coder's.
async function retrace(from, to, action) {
  const step = from.at(-1);
  if (!step) return;
  const note = await store.open(step.key);
  from.pop();
  if (!sameLabels(note.record, step.from)) throw new Conflict(note);
  const saved = await store.save(note, step.to, action);
  to.push({ ...step, from: saved.record, to: note.record });
  await showNote(saved, step.mention);
}

const undo = () => inTurn(() => retrace(session.done, session.undone, "undo"));
const redo = () => inTurn(() => retrace(session.undone, session.done, "redo"));
const openNote = (key) => inTurn(async () => showNote(await store.open(key)));

// Shows what another tab or coder has done. It waits while something is being typed; saving then finds the conflict.
async function catchUp() {
  const isBusy = () => session.waiting || document.querySelector("dialog[open], #tumours input:focus, button:active");
  const before = session.note;
  const note = before && (await store.peek(before.key));
  if (isBusy() || session.note !== before) return;
  if (note && note.revision !== before.revision) {
    await showNote(note, session.mention);
    return notify(changedBy("changedElsewhere", note));
  }
  if (note) drawOthers(note);
  if (note && !byId("list").matches(":hover")) await drawList();
}

function remember(name, value) {
  try {
    browserStorage("localStorage")?.setItem(name, value);
  } catch {
    // The storage is full, and the name is only a convenience.
  }
}

async function askName() {
  byId("name").value = session.coder || (browserStorage("localStorage")?.getItem("codifica:coder") ?? "");
  const answered = ask("sign-in");
  byId("name").select();
  if (await answered) setCoder(byId("name").value.trim());
}

function setCoder(name) {
  session.coder = name ?? "";
  byId("coder").textContent = name || phrases.coder;
  if (!name) return;
  remember("codifica:coder", name);
  browserStorage("sessionStorage")?.setItem("codifica:coder", name);
}

function start() {
  inTurn(async () => {
    await store.start();
    const { notes } = await drawList();
    const first = store.lastOpened() ?? (notes.find(({ others }) => !others?.length) ?? notes[0])?.key;
    await showNote(first == null ? null : await store.open(first));
  });
}

addEventListener("beforeunload", (event) => store.isUnsaved() && event.preventDefault());
