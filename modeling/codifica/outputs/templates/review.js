// The review's state: the records as they came, and the decisions made on them.
const { records, phrases, codePattern, descriptions } = JSON.parse(document.getElementById("data").textContent);
let queue = [];
let unsaved = false;

function describe(code) {
  return descriptions[code] ?? descriptions[code.replace(/\/H$/, "")] ?? descriptions[code.slice(0, 6)];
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
    code: decision.code,
    score: null,
    description: runnerUp?.description ?? describe(decision.code),
    isco_group: runnerUp?.isco_group ?? decision.code.match(/^\d{1,4}(?=\.|$)/)?.[0],
    alternatives: [replaced, ...(mention.alternatives ?? [])].filter(({ code }) => code && code !== decision.code),
  };
}

function isAffirmed({ attributes = {} }) {
  return !attributes.negated && !attributes.uncertain && !attributes.family && (attributes.class ?? "PACIENTE") === "PACIENTE";
}

function reviewedRecord(record, items) {
  if (!items.some((item) => item.decision)) return record;
  const all = items.map(reviewedMention).sort((a, b) => a.start - b.start || a.end - b.end);
  const mentions = all.filter(({ review }) => review !== "rejected");
  const rejected = [...(record.rejected ?? []), ...all.filter(({ review }) => review === "rejected")];
  const old = new Map(record.codes.filter((code) => !code.suggested).map((code) => [code.code, code]));
  const codes = [];
  for (const code of new Set([...old.keys(), ...mentions.map((mention) => mention.code)])) {
    const evidence = mentions.filter((mention) => code && mention.code === code);
    if (!evidence.length) continue;
    const { description, isco_group } = evidence[0];
    codes.push({ code, score: null, description, isco_group, ...old.get(code), affirmed: evidence.some(isAffirmed) });
  }
  const suggested = record.codes.filter((code) => code.suggested && !codes.some((kept) => kept.code === code.code));
  return { ...record, mentions, codes: [...codes, ...suggested], rejected: rejected.length ? rejected : undefined };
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
