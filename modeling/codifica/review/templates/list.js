// The list of notes, the doubtful first: its search, its filters and the progress.
const PAGE_SIZE = 50;
const listing = { offset: 0, total: 0, notes: [], place: 0, asked: 0, hadSearch: false, drawn: "" };

function queryOf() {
  const typed = byId("by-code").value.trim();
  const list = registry && /^c/i.test(typed) ? sites : mentionCodes;
  const { exact, longer } = list.spelled(typed);
  // As much of a code's usual form as was typed: M8140 is 8140, and 81403 is 8140/3.
  const whole = exact[0] ?? longer[0] ?? "";
  const length = [...whole].findIndex((_, end) => list.bare(whole.slice(0, end + 1)) === list.bare(typed)) + 1;
  const code = whole.slice(0, length) || typed;
  const states = byId("by-state").value.split(" ");
  const codes = list === sites ? { code: "", site: code } : { code, site: byId("by-site").value };
  return { search: byId("search").value.trim(), states, ...codes, offset: listing.offset, limit: PAGE_SIZE };
}

function findingsOf({ tumours, mentions }) {
  if (tumours?.length) return tumours.map(({ topography, morphology }) => `${topography} ${morphology}`).join(" · ");
  return tumours ? phrases.noTumour : joined(...new Set(mentions.map(({ text }) => text))) || phrases.noMentions;
}

function listRow({ key, record, others }) {
  const isDoubtful = record.review !== "done" && (record.needs_review || record.mentions.some((its) => its.needs_review));
  const top = element("div", { className: "bar" }, element("b", { className: "line" }, record.id || "·"), record.review !== "pending" && badge(record.review));
  const flag = others?.length ? span("flag others", others.join(", ")) : isDoubtful && badge("needs_review");
  const bottom = element("div", { className: "bar" }, line("grow quiet", findingsOf(record)), flag);
  return row({ id: `note-${key}`, onclick: () => openNote(key), ariaCurrent: String(key === session.note?.key) }, top, bottom);
}

async function drawList() {
  const asked = ++listing.asked;
  const found = await store.list(queryOf());
  if (asked !== listing.asked) return found;
  if (!found.notes.length && listing.offset) return turnPage(-1);
  const { notes, total, progress } = found;
  const place = notes.findIndex(({ key }) => key === session.note?.key);
  Object.assign(listing, { notes, total, progress }, place >= 0 && { place });
  // Drawing the same again would only take the focus and the pointer's target away.
  const drawn = JSON.stringify([session.note?.key, notes.map(({ key, revision, others }) => [key, revision, others])]);
  if (drawn !== listing.drawn) {
    keepingFocus(() => fill("list", ...notes.map(listRow)));
    if (session.note?.key !== JSON.parse(listing.drawn || "[]")[0]) reveal(byId(`note-${session.note?.key}`), byId("list"));
    listing.drawn = drawn;
  }
  const range = { first: count(listing.offset + 1), last: count(listing.offset + notes.length), total: count(total) };
  byId("range").textContent = total ? say("range", range) : phrases.noNotes;
  byId("earlier").disabled = !listing.offset;
  byId("later").disabled = listing.offset + PAGE_SIZE >= total;
  byId("progress").textContent = say("progress", { done: count(progress.done), total: count(progress.total) });
  Object.assign(byId("bar"), { max: progress.total || 1, value: progress.done });
  byId("saving").textContent = store.status();
  return found;
}

function turnPage(step) {
  listing.offset = Math.max(listing.offset + step * PAGE_SIZE, 0);
  listing.place = byId("list").scrollTop = 0;
  return drawList();
}

// The neighbour in the list that suits. A note that has just left the list counts from where it stood.
async function neighbour(step, suits = () => true) {
  const isListed = listing.notes.some(({ key }) => key === session.note?.key);
  let from = listing.place + (isListed || step < 0 ? step : 0);
  for (;;) {
    const ahead = step > 0 ? listing.notes.slice(from) : listing.notes.slice(0, from + 1).reverse();
    const found = ahead.find(suits);
    if (found || (step > 0 ? listing.offset + PAGE_SIZE >= listing.total : !listing.offset)) return found;
    await turnPage(step);
    from = step > 0 ? 0 : PAGE_SIZE;
  }
}

function stepNote(step) {
  inTurn(async () => {
    const found = await neighbour(step);
    if (found) await showNote(await store.open(found.key));
  });
}

async function openNextUnfinished() {
  const isFree = ({ record, others }) => record.review !== "done" && !others?.length;
  let found = await neighbour(1, isFree);
  if (!found) {
    listing.offset = 0;
    found = (await drawList()).notes.find(isFree);
  }
  if (found) await showNote(await store.open(found.key));
  else notify(listing.progress.done === listing.progress.total ? phrases.allDone : phrases.listDone);
}

function filter() {
  // Whoever looks for a note wants it found, done or not.
  const hasSearch = Boolean(byId("search").value.trim());
  if (hasSearch !== listing.hadSearch) byId("by-state").selectedIndex = Number(hasSearch);
  Object.assign(listing, { hadSearch: hasSearch, offset: 0 });
  return turnPage(0);
}

let filterTimer;
byId("by-state").onchange = byId("by-site").onchange = () => inTurn(filter);
byId("search").oninput = byId("by-code").oninput = () => {
  clearTimeout(filterTimer);
  filterTimer = setTimeout(() => inTurn(filter), 150);
};
byId("filters").onkeydown = (event) => {
  if (event.key !== "Enter" || !event.target.matches("input")) return;
  event.preventDefault();
  clearTimeout(filterTimer);
  inTurn(async () => {
    const [first] = (await filter()).notes;
    if (!first) return;
    event.target.blur();
    await showNote(await store.open(first.key));
  });
};
byId("earlier").onclick = () => inTurn(() => turnPage(-1));
byId("later").onclick = () => inTurn(() => turnPage(1));
for (const [code, label] of Object.entries(registry?.sites.labels ?? {})) {
  if (code.length === 3) byId("by-site").append(new Option(`${code} ${label}`, code));
}
