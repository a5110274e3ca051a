// The note's mentions, and the panel that corrects the current one.
const currentMention = () => session.note && mentionsOf(session.note.record)[session.mention];
const nameOf = (value) => phrases.names[value] ?? value;

function codeCells({ code, description, score }) {
  return [span("code", code), line("grow", labelOf(code, description) || factsOf(code)), span("percent", percent(score))];
}

function choice(id, label, values, value, onchange) {
  const options = [...new Set([...values, value ?? ""])].map((its) => new Option(nameOf(its), its, false, its === (value ?? "")));
  return element("select", { id, ariaLabel: label, title: label, onchange: ({ target }) => onchange(target.value) }, ...options);
}

function drawMentionPanel() {
  const mention = currentMention();
  for (const id of ["accept", "reject", "recode"]) byId(id).disabled = !mention;
  drawSelectionButtons();
  if (!mention) return ["attributes", "alternatives"].forEach((id) => fill(id)), fill("summary", span("quiet", phrases.addHint));
  const { text, label, code, description, score, section, attributes = {}, alternatives = [] } = mention;
  const choices = Object.entries(vocabulary.attributes).map(([name, values], index) =>
    choice(`attribute-${index}`, nameOf(name), values, attributes[name], (value) => setAttribute(name, value)),
  );
  const relabel = (value) => editMention("label", (_, its) => ((its.label = value), markMention(its, "corrected")));
  const labels = vocabulary.labels.length > 1 && choice("label", phrases.label, vocabulary.labels, label, relabel);
  const facts = joined(labelOf(code, description), factsOf(code), phrases.sections[section]);
  fill(
    "summary",
    element("div", { className: "bar" }, line("code", text), mention.review && badge(mention.review), span("grow"), labels, ...choices),
    element("div", { className: "bar" }, span("code", code ?? phrases.withoutCode), line("grow", facts), span("percent", percent(score))),
  );
  const flagBox = (flag) => {
    const box = { type: "checkbox", id: `flag-${flag}`, checked: attributes[flag] === true, onchange: ({ target }) => setAttribute(flag, target.checked) };
    return element("label", {}, element("input", box), phrases.badges[flag]);
  };
  fill("attributes", ...vocabulary.flags.map(flagBox));
  const runnerUp = (its, index) => row({ id: `runner-up-${index}`, onclick: () => takeRunnerUp(index) }, element("kbd", {}, `${index + 1}`), ...codeCells(its));
  fill("alternatives", ...alternatives.slice(0, 3).map(runnerUp));
}

function drawMentionList(record) {
  const mentionRow = (mention, index) =>
    row({ id: `mention-${index}`, onclick: () => selectMention(index) }, line("grow", mention.text), ...flagsOf(mention).map(badge), span("code", mention.code));
  const mentions = mentionsOf(record);
  fill("mentions", ...(mentions.length ? mentions.map(mentionRow) : [element("li", { className: "quiet" }, phrases.noMentions)]));
  const suggestedRow = (its) => {
    const source = mentions.findIndex(({ alternatives }) => alternatives?.some(({ code }) => code === its.code));
    return row({ onclick: () => selectMention(source), disabled: source < 0 }, ...codeCells(its));
  };
  fill("suggested", ...record.codes.filter(({ suggested }) => suggested).map(suggestedRow));
  byId("suggestions").hidden = !byId("suggested").children.length;
}

function drawCurrentMention() {
  pointAt(null);
  markPieces("current", ({ over }) => over.includes(session.mention));
  byId("mentions").querySelectorAll("button").forEach((node, index) => (node.ariaCurrent = String(index === session.mention)));
  keepingFocus(drawMentionPanel);
}

// The tumour's keys go with the mention, to the tumour that rests on it.
function setMention(index) {
  const isAnother = index !== session.mention;
  session.mention = index;
  const mention = isAnother && registry && currentMention();
  const tumour = mention ? session.note.record.tumours?.findIndex((its) => restsOn(its, mention)) : -1;
  if (tumour >= 0) selectTumour(tumour);
}

function selectMention(index) {
  inTurn(() => {
    setMention(index);
    drawCurrentMention();
  });
}

function stepMention(step) {
  takeSelection();
  inTurn(() => {
    const total = mentionsOf(session.note.record).length;
    setMention(total ? (session.mention + step + total) % total : -1);
    drawCurrentMention();
  });
}

// With `goesOn`, the next undecided mention becomes the current one.
function editMention(action, edit, goesOn = false, applies = () => true) {
  const step = (draft, mention) => {
    edit(draft, mention);
    const around = [...draft.mentions.slice(session.mention), ...draft.mentions];
    return (goesOn && around.find(({ review }) => !review)) || mention;
  };
  inTurn(() => currentMention() && applies(currentMention()) && decide(action, step));
}

// With no value, a flag is turned over.
function setAttribute(name, value) {
  editMention("flag", (_, mention) => {
    mention.attributes = { ...mention.attributes, [name]: value ?? !mention.attributes?.[name] };
    markMention(mention, "corrected");
  });
}

const accept = () => editMention("accept", (_, mention) => markMention(mention, "accepted"), true);
const reject = () => editMention("reject", (_, mention) => markMention(mention, "rejected"), true);
const recodeTo = (code) => editMention("recode", (draft, mention) => recodeMention(draft, mention, code), true);

function takeRunnerUp(index) {
  const edit = (draft, mention) => recodeMention(draft, mention, mention.alternatives[index].code);
  editMention("recode", edit, true, (mention) => mention.alternatives?.[index]);
}

async function recode() {
  const mention = currentMention();
  if (!mention) return;
  const code = await pickCode(mentionCodes, say("codeOf", mention), { query: mention.text, mayLack: true });
  if (code !== undefined) recodeTo(code);
}

function isTaken(place, except) {
  const other = session.note.record.mentions.find((its) => !inTextOrder(its, place) && its !== except);
  if (other) notify(phrases.alreadyAMention);
  return Boolean(other);
}

function moveToSelection() {
  const place = takeSelection();
  if (!place) return notify(phrases.moveHint);
  if (!isTaken(place, currentMention())) editMention("move", (draft, mention) => moveMention(draft, mention, place));
}

async function addSelection() {
  const place = takeSelection();
  if (!place) return notify(phrases.addHint);
  if (isTaken(place)) return;
  const text = excerpt(session.note.record.text, place.start, place.end);
  const code = await pickCode(mentionCodes, say("codeOf", { text }), { query: text.slice(0, 200), mayLack: true });
  if (code === undefined) return;
  // The label that is commonest among the listed notes. The panel changes it.
  const seen = listing.notes.flatMap(({ record }) => record.mentions.map(({ label }) => label));
  const uses = (label) => seen.filter((its) => its === label).length;
  const [label = "MENTION"] = [...vocabulary.labels].sort((a, b) => uses(b) - uses(a));
  inTurn(() => decide("add", (draft) => addMention(draft, place, code, label)));
}

Object.entries({ accept, reject, recode, move: moveToSelection, add: addSelection }).forEach(([id, action]) => (byId(id).onclick = action));
