// The single file's store: the records are in the page, and the decisions in the browser until they are downloaded.
const storage = browserStorage("localStorage");
const PREFIX = "codifica:2:";
const held = [];
const occurrences = new Map();

function hashOf(...parts) {
  let hash = 0n;
  const content = JSON.stringify(parts);
  for (let i = 0; i < content.length; i += 64) {
    let part = 0;
    for (let j = i; j < Math.min(i + 64, content.length); j++) part = (Math.imul(part, 31) + content.charCodeAt(j)) >>> 0;
    hash = BigInt.asUintN(64, hash * 1099511628211n + BigInt(part));
  }
  return hash;
}

// Decisions are kept under a hash of the id and the text, so they outlive a new order of notes and a new model.
function hold(given, certainty = 1) {
  const original = { ...given, review: given.review ?? "pending" };
  const hash = hashOf(scheme.isOfficial ? scheme.name : original.model?.split("@")[0], original.id, original.text);
  occurrences.set(hash, (occurrences.get(hash) ?? 0) + 1);
  const item = { key: held.length, original, certainty, name: `${PREFIX}${hash}:${occurrences.get(hash)}`, entry: null, versions: [] };
  held.push(reread(item));
  return item;
}

function reread(item) {
  const kept = !item.isUnstored && storage?.getItem(item.name);
  if (kept && JSON.parse(kept).revision !== item.entry?.revision) item.versions.push(restored(item, JSON.parse(kept)));
  if (kept) item.entry = JSON.parse(kept);
  return item;
}

// No id, column or word of the note is left in the browser.
function stripped(record) {
  const bare = (mentions) => mentions?.map((mention) => ({ ...mention, text: "" }));
  return { ...record, id: "", text: "", columns: undefined, entities: undefined, mentions: bare(record.mentions), rejected: bare(record.rejected) };
}

function restored({ original }, { revision, action, record }) {
  const { id, text, columns, entities } = original;
  const quoted = (mentions) => mentions?.map((its) => ({ ...its, text: offsetsOf(its).map((piece) => excerpt(text, ...piece)).join(" ") }));
  return { revision, action, record: { ...record, id, text, columns, entities, mentions: quoted(record.mentions), rejected: quoted(record.rejected) } };
}

// The page may have been written from a reviewed file. Then the later decisions count, and the others are in the history.
function noteOf({ key, original, entry, versions }) {
  const mine = versions.at(-1)?.record;
  const isOnTop = mine && entry.base === original.reviewed_at && (mine.review !== "pending" || original.review !== "pending");
  const isLater = mine && mine.review !== "pending" && mine.reviewed_at >= (original.reviewed_at ?? "");
  const isContested = Boolean(mine) && !isOnTop && ![mine.review, original.review].includes("pending") && !sameLabels(mine, original);
  return { key, revision: entry?.revision, record: isOnTop || isLater ? mine : original, isContested };
}

function write(item, mayTidy = true) {
  try {
    storage.setItem(item.name, JSON.stringify(item.entry));
    item.isUnstored = false;
  } catch {
    item.isUnstored = true;
    if (!storage || !mayTidy) return;
    // Room is made from what other pages have downloaded.
    const own = new Set(held.map(({ name }) => name));
    const isSpare = (name) => name.startsWith(PREFIX) && !own.has(name) && JSON.parse(storage.getItem(name)).isDownloaded;
    for (const name of Object.keys(storage).filter(isSpare)) storage.removeItem(name);
    write(item, false);
  }
}

function keep(item, given, action) {
  const record = { ...given, reviewer: session.coder || undefined, reviewed_at: new Date().toISOString() };
  item.entry = { revision: Math.random(), base: item.original.reviewed_at, action, record: stripped(record), isDownloaded: false };
  item.versions.push({ revision: item.entry.revision, action, record });
  write(item);
}

// Release 1.0 kept each mention's decision, under a hash that took in the note's place and model.
function adoptFormerDecisions() {
  if (!Object.keys(storage ?? {}).some((name) => /^codifica(:\d+){3}$/.test(name))) return;
  for (const item of held.filter(({ entry }) => !entry)) {
    const { id, model, text } = item.original;
    const [hash, draft] = [hashOf(item.key, id, model, text), draftOf(item.original)];
    const decided = draft.mentions.map((its) => [its, JSON.parse(storage.getItem(`codifica:${hash}:${its.start}:${its.end}`))]).filter(([, its]) => its);
    for (const [mention, { review, code }] of decided) review === "recoded" ? recodeMention(draft, mention, code) : markMention(mention, review);
    if (decided.length) keep(item, finished(draft), "imported");
  }
}

function fits(item, { search, states, code, site }) {
  const { record } = noteOf(item);
  const tumours = record.tumours ?? [];
  const codes = [...record.mentions.map((its) => its.code), ...tumours.map((its) => its.morphology)];
  if (!states.includes(record.review) || (code && !codes.some((its) => its?.startsWith(code)))) return false;
  if (site && !tumours.some(({ topography }) => topography.startsWith(site))) return false;
  if (search) item.words ??= ` ${wordsOf([record.id, ...Object.values(record.columns ?? {}), record.text].join(" ")).join(" ")}`;
  return search.split(/\s+/).every((part) => !part || item.words.includes(` ${wordsOf(part).join(" ")}`));
}

const store = {
  start() {
    setCoder(browserStorage("sessionStorage")?.getItem("codifica:coder"));
    records.forEach((record, index) => hold(record, certainties[index]));
    adoptFormerDecisions();
    addEventListener("storage", ({ key }) => {
      held.filter(({ name }) => name === key).forEach(reread);
      catchUp();
    });
  },
  lastOpened: () => null,
  open: (key) => noteOf(reread(held[key])),
  peek: (key) => store.open(key),
  list(query) {
    const isNamed = ({ original }) => Boolean(query.search) && fold(original.id) === fold(query.search);
    const found = held.filter((item) => fits(item, query)).sort((a, b) => isNamed(b) - isNamed(a) || a.certainty - b.certainty);
    const progress = { done: held.filter((item) => noteOf(item).record.review === "done").length, total: held.length };
    return { total: found.length, notes: found.slice(query.offset, query.offset + query.limit).map(noteOf), progress };
  },
  save({ key, revision }, record, action) {
    if (store.open(key).revision !== revision) throw new Conflict(store.open(key));
    keep(held[key], record, action);
    return noteOf(held[key]);
  },
  history({ key }) {
    const { original, versions } = held[key];
    return [{ action: original.review === "pending" ? "predicted" : "imported", record: original }, ...versions];
  },
  isUnsaved: () => held.some(({ entry }) => entry && !entry.isDownloaded),
  status: () => (!store.isUnsaved() ? "" : held.some((its) => its.isUnstored) ? phrases.onlyInThisPage : phrases.notDownloaded),
  download: () =>
    inTurn(() => {
      // JSON allows these raw, but many readers take them for line breaks.
      const escaped = (json) => json.replace(/[\x85\u2028\u2029]/g, (its) => `\\u${its.charCodeAt(0).toString(16).padStart(4, "0")}`);
      const lines = held.map((item) => `${escaped(JSON.stringify(noteOf(reread(item)).record))}\n`);
      saveFile(new Blob(lines, { type: "application/x-ndjson" }), "reviewed.jsonl");
      for (const item of held.filter(({ entry }) => entry && !entry.isDownloaded)) {
        item.entry.isDownloaded = true;
        write(item);
      }
      byId("saving").textContent = store.status();
    }),
};
