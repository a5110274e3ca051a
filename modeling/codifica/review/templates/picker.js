// The dialog in which a code is searched for and chosen.
const picker = { list: null, found: [], active: -1, offered: [] };

// Gives a code, null for "no code", or undefined if the coder went back. `offered` is shown while nothing is typed.
async function pickCode(list, title, { query = "", offered = [], mayLack = false } = {}) {
  Object.assign(picker, { list, offered });
  byId("picker-title").textContent = title;
  byId("code").value = query;
  byId("no-code").hidden = !mayLack;
  byId("no-terminology").hidden = ![mentionCodes, morphologies].includes(list) || Boolean(vocabulary.descriptions);
  byId("no-terminology").textContent = scheme.isOfficial ? phrases.noTerminology : phrases.noCodeList;
  const answered = ask("picker");
  focusOn("code");
  searchCodes();
  const value = await answered;
  return value ? JSON.parse(value) : undefined;
}

const choose = (code) => answer("picker", JSON.stringify(code));

function searchCodes() {
  const { list, offered } = picker;
  const query = byId("code").value.trim();
  const { found, isCode, isSure } = query ? list.search(query) : { found: offered.map((code) => ({ code })) };
  const isMentionOnly = list === morphologies && isCode && mentionCodes.spelled(query).exact.length > 0;
  const unknown = list === sites ? phrases.noSuchSite : phrases.noSuchCode;
  const refusal = isMentionOnly ? phrases.notOfATumour : isCode ? unknown : phrases.nothingFound;
  byId("bad-code").textContent = query && !found.length ? refusal : "";
  picker.found = found;
  const rows = found.map(({ code, text }, index) => {
    const label = list.label(code);
    const synonym = text && !fold(label).includes(fold(text)) && `≈ ${text}`;
    const details = element("div", { className: "quiet" }, joined(list.facts(code), synonym));
    const properties = { id: `found-${index}`, role: "option", tabIndex: -1, onclick: () => choose(code) };
    return row(properties, list instanceof CodeList && span("code", code), span("grow", label, details));
  });
  fill("found", ...rows);
  byId("found").scrollTop = 0;
  activate(isSure ? 0 : -1);
}

function activate(index) {
  picker.active = index;
  byId("found").querySelectorAll("button").forEach((node, its) => (node.ariaSelected = String(its === index)));
  byId("code").setAttribute("aria-activedescendant", index < 0 ? "" : `found-${index}`);
  reveal(byId(`found-${index}`), byId("found"));
}

byId("code").oninput = searchCodes;
byId("no-code").onclick = () => choose(null);
byId("code").onkeydown = (event) => {
  const { found, active } = picker;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step && event.key !== "Enter") return;
  event.preventDefault();
  if (!found.length) return;
  if (step) activate(Math.min(Math.max(active + step, 0), found.length - 1));
  else if (active >= 0) choose(found[active].code);
  else byId("bad-code").textContent = phrases.chooseOne;
};
