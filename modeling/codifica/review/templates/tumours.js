// The note's tumours: each field beside the words that it rests on, and the edit checks under them.
const QUOTE_CONTEXT = 14;
const reasonText = (reason) => (phrases.reasons[reason] ?? reason).replace(/^./, (first) => first.toUpperCase());
const tumourAt = (index) => session.note?.record.tumours?.[index];
const tumourName = (index) => (index ? `${phrases.tumour} ${index + 1}` : phrases.principalTumour);

function tumourLine({ morphology, topography, description, grade, laterality, tnm, metastatic }) {
  const rest = joined(grade && `${phrases.fields.grade} ${grade}`, phrases.sides[laterality], tnm, metastatic && phrases.fields.metastatic);
  const named = (code, label) => [span("code", code), ` ${label} · `];
  const parts = [...named(topography, siteLabel(topography)), span("code", morphology), ` ${joined(labelOf(morphology, description), rest)}`];
  return element("div", {}, ...parts);
}

function editTumour(index, action, edit) {
  const { key } = session.note;
  inTurn(() => session.note.key === key && tumourAt(index) && decide(action, (draft) => void edit(draft.tumours[index], draft)));
}

function changeField(index, field, value, place = takeSelection()) {
  editTumour(index, field, (tumour) => setField(tumour, field, value, place));
}

async function pickField(index, field) {
  const tumour = tumourAt(index);
  if (!tumour) return;
  const place = takeSelection();
  const list = { topography: sites, morphology: morphologies, grade: grades, laterality: sides }[field];
  const isCoded = list instanceof CodeList;
  const offered = isCoded ? list.codes.filter((code) => code.startsWith(tumour[field].slice(0, 3)) && list.label(code)) : list.codes;
  const query = isCoded && place ? excerpt(session.note.record.text, place.start, place.end).slice(0, 200) : "";
  const which = `${tumourName(index)}: ${tumour.topography} ${tumour.morphology}`;
  reveal(byId(`${field}-${index}`), byId("findings"));
  const code = await pickCode(list, joined(phrases.fields[field], which), { query, offered });
  if (code !== undefined) changeField(index, field, code, place);
}

async function addTumour() {
  const selected = takeSelection();
  const mention = !selected && currentMention();
  const query = selected ? excerpt(session.note.record.text, selected.start, selected.end).slice(0, 200) : (recorded(mention?.code) ?? "");
  const morphology = await pickCode(morphologies, `${phrases.newTumour} · ${phrases.fields.morphology}`, { query });
  const topography = morphology && (await pickCode(sites, `${phrases.newTumour} · ${phrases.fields.topography}`));
  if (!topography) return;
  const add = (draft) => {
    const tumour = { morphology, topography, description: describe(morphology), review: "added" };
    setEvidence(tumour, "morphology", selected ?? (recorded(mention?.code) === morphology && mention));
    draft.tumours = [...(draft.tumours ?? []), tumour];
    session.tumour = draft.tumours.length - 1;
  };
  inTurn(() => decide("addTumour", add).then(() => reveal(document.querySelector(".tumour.current"), byId("findings"))));
}

function quoteOf(text, place) {
  if (!place) return span("quiet");
  // Whole words of its own line.
  const before = excerpt(text, place.start - QUOTE_CONTEXT, place.start).replace(/^[^]*\n/, " ").replace(place.start > QUOTE_CONTEXT ? /^\S*/ : /^/, "");
  const after = excerpt(text, place.end, place.end + QUOTE_CONTEXT).replace(/\n[^]*$/, " ").replace(/\s\S*$/, "");
  const words = excerpt(text, place.start, place.end);
  const context = words.length < 2 * QUOTE_CONTEXT;
  const properties = { className: "quote", tabIndex: -1, title: words, onclick: () => pointAt(place) };
  return element("button", properties, context && before, element("b", {}, words), context && after);
}

function controlsOf(tumour, index) {
  const code = (field, label) => element("button", { className: "value", title: label, onclick: () => pickField(index, field) }, span("code", tumour[field]), label);
  const choice = (field, list) => element("button", { onclick: () => pickField(index, field) }, list.label(tumour[field] ?? ""));
  const stage = ({ target }) => changeField(index, "tnm", target.value.replace(/\s/g, ""));
  return {
    topography: code("topography", siteLabel(tumour.topography)),
    morphology: code("morphology", labelOf(tumour.morphology, tumour.description) || factsOf(tumour.morphology)),
    grade: choice("grade", grades),
    laterality: choice("laterality", sides),
    tnm: element("input", { value: tumour.tnm ?? "", maxLength: 40, autocomplete: "off", placeholder: phrases.notStated, onchange: stage }),
    metastatic: element("input", { type: "checkbox", checked: Boolean(tumour.metastatic), onchange: ({ target }) => changeField(index, "metastatic", target.checked) }),
  };
}

// A list for a fact with a few values, and a number for the others.
function factControl(tumour, index, name) {
  const values = registry.facts[name];
  const stated = tumour.facts?.[name];
  const onchange = ({ target }) => {
    if (!target.reportValidity()) return;
    const value = target.value === "" ? undefined : values.length ? values.find((its) => String(its) === target.value) : Number(target.value);
    const place = takeSelection();
    editTumour(index, "fact", (its) => setFact(its, name, value, place));
  };
  const step = registry.counts.includes(name) ? "1" : "any";
  if (!values.length) return element("input", { type: "number", min: 0, step, value: stated ?? "", placeholder: phrases.notStated, onchange });
  const option = (value) => element("option", { value: String(value), selected: value === stated }, phrases.factValues[value] ?? value);
  return element("select", { onchange }, element("option", { value: "" }, phrases.notStated), ...values.map(option));
}

// The facts that the report states, and a list from which the coder adds another.
function factRows(record, tumour, index) {
  const row = (name) => fieldRow(record, tumour, index, name, factControl(tumour, index, name));
  const names = Object.keys(registry.facts);
  const isStated = (name) => name in (tumour.facts ?? {});
  const onchange = ({ target }) => {
    const name = target.value;
    target.before(row(name));
    target.selectedOptions[0].remove();
    byId(`${name}-${index}`).focus();
  };
  const options = names.filter((name) => !isStated(name)).map((name) => element("option", { value: name }, phrases.fields[name] ?? name));
  const adding = element("select", { id: `add-fact-${index}`, className: "add-fact", ariaLabel: phrases.addFact, onchange }, element("option", { value: "", disabled: true, selected: true }, phrases.addFact), ...options);
  return [...names.filter(isStated).map(row), options.length > 0 && adding];
}

function fieldRow(record, tumour, index, field, control) {
  control.id = `${field}-${index}`;
  const onclick = () => {
    const place = takeSelection();
    editTumour(index, "evidence", (its) => setEvidence(its, field, place));
  };
  const pin = element("button", { className: "pin", title: phrases.useAsEvidence, ariaLabel: phrases.useAsEvidence, onclick }, "❞");
  const quote = quoteOf(record.text, tumour.evidence?.find((its) => its.field === field));
  return element("div", { className: "field" }, element("label", { htmlFor: control.id }, phrases.fields[field] ?? field), control, quote, pin);
}

// A model learns from the mentions, so a corrected morphology should reach the mention too. The coder says whether.
function mentionOffer(record, tumour, index) {
  const differs = (its) => restsOn(tumour, its) && !isRejected(its) && recorded(its.code) !== tumour.morphology;
  const mention = ["corrected", "added"].includes(tumour.review) && record.review !== "done" && record.mentions.find(differs);
  if (!mention) return null;
  // The mention keeps its grade, and a metastasis its /6.
  const kept = tumour.morphology.slice(0, 5) + mention.code?.slice(5).replace("/H", "");
  const code = recorded(kept) === tumour.morphology && mentionCodes.codes.includes(kept) ? kept : tumour.morphology;
  const onclick = () => editTumour(index, "recode", (_, draft) => recodeMention(draft, draft.mentions.find(differs), code));
  const button = element("button", { id: `match-${index}`, onclick }, say("changeTo", { code }));
  return element("p", { className: "notice" }, `${say("mentionDiffers", { text: mention.text, code: mention.code ?? "—" })} `, button);
}

function tumourCard(record, tumour, index) {
  const button = (name, edit) => element("button", { id: `${name}-${index}`, onclick: () => editTumour(index, name, edit) }, phrases[name]);
  const heading = element(
    "div",
    { className: "bar" },
    element("b", {}, tumourName(index)),
    span("percent", percent(tumour.score)),
    tumour.review && span(`flag ${tumour.review}`, phrases.tumourBadges[tumour.review] ?? tumour.review),
    !isReportable(tumour) && span("flag", phrases.notReportable.toLowerCase()),
    span("grow"),
    index > 0 && button("makePrincipal", (its, draft) => (draft.tumours = [its, ...draft.tumours.filter((other) => other !== its)])),
    button("removeTumour", (_, draft) => draft.tumours.splice(index, 1)),
  );
  const fields = Object.entries(controlsOf(tumour, index)).map(([field, control]) => fieldRow(record, tumour, index, field, control));
  const objections = failing(objectionsTo(tumour, record));
  const reasons = [...new Set([...objections, ...(tumour.reasons ?? [])])].map((reason) =>
    element("p", { className: `notice ${objections.includes(reason) ? "failure" : ""}` }, reasonText(reason)),
  );
  const card = element("section", { className: "tumour" }, heading, ...fields, ...reasons, mentionOffer(record, tumour, index), ...factRows(record, tumour, index));
  for (const type of ["focusin", "pointerdown"]) card.addEventListener(type, () => selectTumour(index));
  return card;
}

function selectTumour(index) {
  session.tumour = index;
  document.querySelectorAll(".tumour").forEach((card, its) => card.classList.toggle("current", its === index));
}

function drawTumours(record) {
  const { tumours, reportable, reasons = [] } = record;
  byId("reportable").textContent = !tumours ? phrases.noRegistry : reportable ? phrases.reportable : phrases.notReportable;
  const doubts = reportable ? [] : reasons.map((reason) => element("p", { className: "notice" }, reasonText(reason)));
  const none = tumours?.length === 0 && element("p", { className: "quiet" }, phrases.noTumourFound);
  fill("tumours", none, ...doubts, ...(tumours ?? []).map((tumour, index) => tumourCard(record, tumour, index)));
  selectTumour(tumours?.[session.tumour] ? session.tumour : 0);
}

if (registry) byId("add-tumour").onclick = addTumour;
