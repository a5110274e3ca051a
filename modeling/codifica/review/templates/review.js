// The review's state: the records as they came, and the decisions made on them.
const { records, phrases, descriptions, scheme, recordColumns, flags, affirmedAttributes } =
  JSON.parse(document.getElementById("data").textContent);
let queue = [];
let unsaved = false;

function describe(code) {
  const broader = scheme.refinement ? code.replace(new RegExp(scheme.refinement), "") : code;
  return descriptions[code] ?? (broader === code ? undefined : describe(broader));
}

function columnsOf(code) {
  const values = {};
  for (const [name, pattern, prefix] of scheme.columns) {
    const found = code?.match(pattern);
    if (found) values[name] ??= prefix + found[0];
  }
  return values;
}

// The fields that the record holds beside a code.
function detailsOf(code) {
  const columns = columnsOf(code);
  return Object.fromEntries([["description", describe(code)], ...Object.keys(recordColumns).map((name) => [name, columns[name]])]);
}

// Decisions outlive a reload under a hash, so that no id or text is left in the browser.
function storageKey(record, number) {
  let hash = 0n;
  const content = JSON.stringify([number, record.id, record.model, record.text]);
  for (let i = 0; i < content.length; i += 64) {
    let part = 0;
    for (let j = i; j < Math.min(i + 64, content.length); j++) part = (Math.imul(part, 31) + content.charCodeAt(j)) >>> 0;
    hash = BigInt.asUintN(64, hash * 1099511628211n + BigInt(part));
  }
  return `codifica:${hash}`;
}

function enqueue(record, number) {
  const key = record.mentions.length ? storageKey(record, number) : "";
  return record.mentions.map((mention) => {
    const item = { record, mention, key: `${key}:${mention.start}:${mention.end}`, decision: null };
    try {
      item.decision = JSON.parse(localStorage.getItem(item.key));
    } catch {
      // A notebook's frame has no storage. The warning on leaving still holds.
    }
    return item;
  });
}

function addToQueue(items) {
  queue = queue.concat(items).sort((a, b) => (a.mention.score ?? 1) - (b.mention.score ?? 1));
}

function decide(item, decision) {
  item.decision = decision;
  unsaved = true;
  try {
    if (decision) localStorage.setItem(item.key, JSON.stringify(decision));
    else localStorage.removeItem(item.key);
  } catch {
    // As above.
  }
}

function reviewedMention({ mention, decision }) {
  if (!decision) return mention;
  const reviewed = { ...mention, review: decision.review, needs_review: undefined };
  if (decision.review !== "recoded") return reviewed;
  const runnerUp = (mention.alternatives ?? []).find(({ code }) => code === decision.code);
  const replaced = { code: mention.code, score: mention.score, description: mention.description };
  return {
    ...reviewed,
    ...detailsOf(decision.code),
    ...runnerUp,
    code: decision.code,
    score: null,
    alternatives: [replaced, ...(mention.alternatives ?? [])].filter(({ code }) => code && code !== decision.code),
  };
}

const isAffirmed = ({ attributes }) =>
  Object.entries(affirmedAttributes).every(([name, value]) => (attributes?.[name] ?? value) === value);

// The pipeline ranked and scored the codes. A review strikes out those left without a mention, and adds the coder's.
function reviewedCodes(record, mentions) {
  const ranked = record.codes.filter(({ suggested }) => !suggested);
  const added = mentions.map(({ code, description }) => code && { code, score: null, ...detailsOf(code), description });
  const evidence = (code) => mentions.filter((mention) => mention.code === code);
  const carried = [...ranked, ...added]
    .filter((item) => item && evidence(item.code).length)
    .map((item) => ({ ...item, affirmed: evidence(item.code).some(isAffirmed) }));
  const all = [...carried, ...record.codes.filter(({ suggested }) => suggested)];
  return all.filter(({ code }, index) => all.findIndex((item) => item.code === code) === index);
}

// The page does not work the tumours out again, so it flags those whose mention was rejected or recoded.
function doubtedTumours({ tumours, reasons }, mentions) {
  const reason = "a reviewer changed the mentions that it rests on";
  const changed = mentions.filter(({ review }) => review === "rejected" || review === "recoded");
  const isDoubted = ({ evidence }) => changed.some(({ start }) => start === evidence?.[0]?.start);
  const flagged = (given) => ({ needs_review: true, reasons: [...new Set([...(given ?? []), reason])] });
  if (!tumours?.some(isDoubted)) return {};
  return { tumours: tumours.map((its) => (isDoubted(its) ? { ...its, ...flagged(its.reasons) } : its)), ...flagged(reasons) };
}

function reviewedRecord(record, items) {
  if (!items.some((item) => item.decision)) return record;
  const all = items.map(reviewedMention).sort((a, b) => a.start - b.start || a.end - b.end);
  const mentions = all.filter(({ review }) => review !== "rejected");
  const rejected = [...(record.rejected ?? []), ...all.filter(({ review }) => review === "rejected")];
  const codes = reviewedCodes(record, mentions);
  return { ...record, mentions, codes, rejected: rejected.length ? rejected : undefined, ...doubtedTumours(record, all) };
}

function download() {
  const items = new Map(records.map((record) => [record, []]));
  for (const item of queue) items.get(item.record).push(item);
  const lines = records.map((record) => JSON.stringify(reviewedRecord(record, items.get(record))) + "\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  link.download = "reviewed.jsonl";
  link.click();
  unsaved = false;
}

addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
