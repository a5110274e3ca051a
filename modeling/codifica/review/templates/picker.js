// The dialog in which a code is searched for and chosen.
import { CodeList, mentionCodes, morphologies, sites } from "./codes.js";
import { phrases, scheme, vocabulary } from "./data.js";
import {
  answerDialog,
  buttonRow,
  byId,
  div,
  fill,
  focusAndSelect,
  inputById,
  reveal,
  showDialog,
  span,
} from "./dom.js";
import { fold, joinWithDots } from "./strings.js";
/** @import { Choices, Result, Search } from "./codes.js" */

/** @type {{ list: Choices, offered: string[], results: Result[], active: number }} */
const picker = { list: mentionCodes, offered: [], results: [], active: -1 };

/**
 * Ask the coder for a code. Return null for "no code", and undefined if they went back.
 * @param {Choices} list
 * @param {string} title
 * @param {object} [options]
 * @param {string} [options.query] What is searched for at first.
 * @param {string[]} [options.offered] The codes that are shown while nothing is typed.
 * @param {boolean} [options.allowsNoCode]
 * @returns {Promise<string | null | undefined>}
 */
export async function pickCode(list, title, { query = "", offered = [], allowsNoCode = false } = {}) {
  picker.list = list;
  picker.offered = offered;
  byId("picker-title").textContent = title;
  inputById("code").value = query;
  byId("no-code").hidden = !allowsNoCode;
  const usesTerminology = list === mentionCodes || list === morphologies;
  byId("no-terminology").hidden = !usesTerminology || Boolean(vocabulary.descriptions);
  byId("no-terminology").textContent = scheme.isOfficial ? phrases.noTerminology : phrases.noCodeList;
  const answered = showDialog("picker");
  focusAndSelect("code");
  drawResults();
  const answer = await answered;
  return answer ? JSON.parse(answer) : undefined;
}

/** @param {string | null} code */
const chooseCode = (code) => answerDialog("picker", JSON.stringify(code));

/**
 * Return the message that says why a query has no results.
 * @param {string} query
 * @param {boolean | undefined} isCode
 */
function whyNoResults(query, isCode) {
  if (!isCode) return phrases.nothingFound;
  if (picker.list === morphologies && mentionCodes.byDigits(query).exact.length) return phrases.notOfATumour;
  return picker.list === sites ? phrases.noSuchSite : phrases.noSuchCode;
}

function drawResults() {
  const { list, offered } = picker;
  const query = inputById("code").value.trim();
  /** @type {Search} */
  const { results, isCode, isSure } = query ? list.search(query) : { results: offered.map((code) => ({ code })) };
  byId("bad-code").textContent = query && !results.length ? whyNoResults(query, isCode) : "";
  picker.results = results;
  const rows = results.map(({ code, text }, index) => {
    const label = list.label(code);
    const synonym = text && !fold(label).includes(fold(text)) && `≈ ${text}`;
    const details = div("quiet", joinWithDots(list.explain(code), synonym));
    const properties = { id: `found-${index}`, role: "option", tabIndex: -1, onclick: () => chooseCode(code) };
    return buttonRow(properties, list instanceof CodeList && span("code", code), span("grow", label, details));
  });
  fill("found", ...rows);
  byId("found").scrollTop = 0;
  activateResult(isSure ? 0 : -1);
}

/**
 * Highlight the result that Enter will take, or none for -1.
 * @param {number} active
 */
function activateResult(active) {
  picker.active = active;
  const buttons = byId("found").querySelectorAll("button");
  buttons.forEach((button, index) => (button.ariaSelected = String(index === active)));
  byId("code").setAttribute("aria-activedescendant", active < 0 ? "" : `found-${active}`);
  reveal(buttons[active], byId("found"));
}

/** @param {KeyboardEvent} event */
function onPickerKey(event) {
  if (!["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
  event.preventDefault();
  const { results, active } = picker;
  if (!results.length) return;
  if (event.key === "ArrowDown") activateResult(Math.min(active + 1, results.length - 1));
  else if (event.key === "ArrowUp") activateResult(Math.max(active - 1, 0));
  else if (active >= 0) chooseCode(results[active].code);
  else byId("bad-code").textContent = phrases.chooseOne;
}

export function setUpPicker() {
  byId("code").oninput = drawResults;
  byId("code").onkeydown = onPickerKey;
  byId("no-code").onclick = () => chooseCode(null);
}
