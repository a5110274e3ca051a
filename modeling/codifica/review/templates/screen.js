// Drawing the review and taking the coder's input. Text only ever enters the page as text nodes.
const QUEUE_SHOWN = 150;
const byId = (id) => document.getElementById(id);
let current = null;
let shown = null;
let lastDecided = null;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
const percent = (score) => (score == null ? "" : score < 0.005 ? "<1%" : score > 0.995 ? ">99%" : `${Math.round(100 * score)}%`);
const row = (properties, ...children) => element("li", {}, element("button", properties, ...children));

function flagsOf(mention) {
  const set = flags.filter((flag) => mention.attributes?.[flag] === true);
  return [...set, mention.needs_review && "needs_review", mention.review].filter(Boolean);
}

const badges = (mention) => flagsOf(mention).map((flag) => span(`flag ${flag}`, phrases[flag]));

function drawQueue() {
  const first = Math.max(0, queue.indexOf(current) - QUEUE_SHOWN / 2);
  const rows = queue.slice(first, first + QUEUE_SHOWN).map((item) => {
    const mention = reviewedMention(item);
    const details = element("div", { className: "quiet" }, `${item.record.id} ${mention.code ?? ""} `, ...badges(mention));
    const properties = { onclick: () => select(item), ariaCurrent: String(item === current) };
    return row(properties, span("grow", mention.text, details), span("percent", percent(item.mention.score)));
  });
  byId("queue").replaceChildren(...rows);
  const done = queue.filter((item) => item.decision).length;
  byId("progress").textContent = phrases.progress.replace("{done}", done).replace("{total}", queue.length);
}

function drawNote(items) {
  // Offsets count code points, which a JavaScript string does not.
  const characters = Array.from(shown.text);
  const edges = [...new Set([0, characters.length, ...items.flatMap(({ mention }) => [mention.start, mention.end])])];
  edges.sort((a, b) => a - b);
  const pieces = document.createDocumentFragment();
  edges.slice(1).forEach((end, index) => {
    const text = characters.slice(edges[index], end).join("");
    const over = items.filter(({ mention }) => mention.start < end && end <= mention.end);
    if (!over.length) return pieces.append(text);
    const item = over.includes(current) ? current : over[0];
    const mention = reviewedMention(item);
    const className = [...flagsOf(mention), item === current ? "current" : ""].join(" ");
    const mark = element("mark", { className, title: mention.description ?? "", onclick: () => select(item) }, text);
    if (mention.code && end === mention.end) mark.dataset.code = mention.code;
    pieces.append(mark);
  });
  byId("note").replaceChildren(pieces);
  byId("notes").selectedIndex = records.indexOf(shown);
  const cells = Object.entries(shown.columns ?? {}).filter(([, value]) => value !== null && value !== "");
  byId("columns").textContent = cells.map(([name, value]) => `${name}: ${value}`).join(" · ");
}

function codeCells({ code, description, score }, ...more) {
  return [span("code", code), span("grow", description ? `${description} ` : "", ...more), span("percent", percent(score))];
}

function drawMention() {
  byId("mention").hidden = !current;
  byId("empty").hidden = Boolean(current);
  if (!current) return;
  const mention = reviewedMention(current);
  const columns = Object.entries(columnsOf(mention.code));
  const inWords = columns.map(([name, value]) => phrases.columns[name]?.[value]).filter(Boolean);
  const headed = columns.map(([name, value]) => recordColumns[name] && `${recordColumns[name]} ${value}`);
  const values = Object.values(mention.attributes ?? {}).filter((value) => typeof value === "string");
  const facts = [...(inWords.length ? inWords : [mention.label]), ...values, ...headed, phrases.sections[mention.section]];
  facts.push(mention.score != null && `${phrases.score} ${percent(mention.score)}`);
  byId("summary").replaceChildren(
    element("h3", {}, mention.text),
    element("p", {}, span("code", mention.code), mention.description && ` ${mention.description}`),
    element("p", { className: "quiet" }, facts.filter(Boolean).join(" · ")),
    element("p", {}, ...badges(mention)),
  );
  const rows = (mention.alternatives ?? []).map((code, index) =>
    row({ onclick: () => recode(code.code) }, element("kbd", {}, String(index + 1)), ...codeCells(code)),
  );
  byId("alternatives").replaceChildren(...rows);
}

function drawCodes(items) {
  const { codes } = reviewedRecord(shown, items);
  const codeRow = (code) => {
    const evidence = items.filter((item) => {
      const mention = reviewedMention(item);
      return (code.suggested ? (mention.alternatives ?? []) : [mention]).some((its) => its.code === code.code);
    });
    evidence.sort((a, b) => a.mention.start - b.mention.start);
    const onclick = () => select(evidence[(evidence.indexOf(current) + 1) % evidence.length]);
    const doubt = code.affirmed === false && !code.suggested && span("flag", phrases.notAffirmed);
    return row({ onclick, disabled: !evidence.length }, ...codeCells(code, doubt));
  };
  byId("codes").replaceChildren(...codes.filter((code) => !code.suggested).map(codeRow));
  byId("suggested").replaceChildren(...codes.filter((code) => code.suggested).map(codeRow));
  byId("suggestions").hidden = !byId("suggested").children.length;
}

function select(item, record = item.record) {
  [current, shown] = [item, record];
  const items = queue.filter((other) => other.record === shown);
  byId("screen").hidden = false;
  byId("bad-code").hidden = true;
  drawQueue();
  drawNote(items);
  drawMention();
  drawCodes(items);
  for (const selector of ["mark.current", '[aria-current="true"]']) {
    const node = document.querySelector(selector);
    const pane = node?.closest("nav, #note");
    if (!node) continue;
    // Not scrollIntoView, which would also scroll the notebook around the page.
    const offset = node.getBoundingClientRect().top - pane.getBoundingClientRect().top;
    if (offset < 40 || offset > pane.clientHeight - 80) pane.scrollTop += offset - pane.clientHeight / 3;
  }
}

const showRecord = (record) => select(queue.find((item) => item.record === record) ?? null, record);

function move(step) {
  if (queue.length) select(queue[Math.min(Math.max(queue.indexOf(current) + step, 0), queue.length - 1)]);
}

function settle(decision) {
  if (!current) return;
  decide(current, decision);
  lastDecided = current;
  const place = queue.indexOf(current);
  select([...queue.slice(place), ...queue.slice(0, place)].find((item) => !item.decision) ?? current);
}

function recode(code) {
  settle(code === current.mention.code ? { review: "accepted" } : { review: "recoded", code });
}

function undo() {
  const item = current?.decision ? current : lastDecided;
  if (!item) return;
  decide(item, null);
  select(item);
}

function addRecords(added) {
  addToQueue(added.flatMap((record) => enqueue(record, byId("notes").appendChild(new Option(record.id || "·")).index)));
}

byId("accept").onclick = () => settle({ review: "accepted" });
byId("reject").onclick = () => settle({ review: "rejected" });
byId("undo").onclick = undo;
byId("download").onclick = download;
byId("notes").onchange = ({ target }) => showRecord(records[target.selectedIndex]);
byId("recode").onsubmit = (event) => {
  event.preventDefault();
  const typed = byId("code").value.trim();
  const code = [typed, typed.toUpperCase()].find((form) => new RegExp(`^(?:${scheme.pattern})$`).test(form));
  byId("bad-code").hidden = Boolean(code);
  if (!code) return;
  byId("code").value = "";
  byId("code").blur();
  recode(code);
};
byId("known").append(...Object.entries(descriptions).map(([code, description]) => new Option(description, code)));

const KEYS = {
  a: byId("accept").onclick,
  r: byId("reject").onclick,
  u: undo,
  d: download,
  c: () => byId("code").focus(),
  j: () => move(1),
  k: () => move(-1),
  arrowdown: () => move(1),
  arrowup: () => move(-1),
};
addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea, select")) return void (event.key === "Escape" && event.target.blur());
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const runnerUp = current && /^[1-9]$/.test(event.key) && reviewedMention(current).alternatives?.[event.key - 1];
  const action = runnerUp ? () => recode(runnerUp.code) : KEYS[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});

addRecords(records);
if (queue.length) select(queue.find((item) => !item.decision) ?? queue[0]);
else if (records.length) showRecord(records[0]);
