// The edit checks, as registry/morphology.py has them, over the same tables.
import { registry } from "./data.js";
import { required } from "./dom.js";
import { wordsOf } from "./strings.js";
/** @import { Tumour } from "./types.js" */

/**
 * Return whether a code is in a list of beginnings and ranges, such as "C40-C42 C47".
 * @param {string} code
 * @param {string} ranges
 */
function isAmong(code, ranges) {
  /** @param {string} range */
  const holdsCode = (range) => {
    const [low, high = low] = range.split("-");
    const beginning = code.slice(0, low.length);
    return low <= beginning && beginning <= high;
  };
  return ranges.trim().split(/\s+/).some(holdsCode);
}

/** @param {string} morphology */
const isMalignant = (morphology) => !"01".includes(morphology[5]);

/**
 * Return whether a registry records a tumour: any that is malignant or in situ, and any of the nervous system.
 * @param {Tumour} tumour
 */
export function isReportable({ morphology, topography }) {
  return isMalignant(morphology) || isAmong(topography, required(registry).nervous_system);
}

/**
 * Return the morphology that a tumour has for a mention's code: without the grade, and with /3 for /6 and /9.
 * @param {string | null | undefined} code
 */
export function asMorphology(code) {
  if (!code) return "";
  return code.slice(0, 5) + ("69".includes(code[5]) ? "3" : code[5]);
}

/**
 * Return the patient's sex, if one of a note's columns states it.
 * @param {Record<string, unknown>} [columns]
 */
export function sexIn(columns = {}) {
  const { sexColumns, sexes } = required(registry);
  const heading = Object.keys(columns).find((name) => wordsOf(name).some((word) => sexColumns.includes(word)));
  if (!heading) return undefined;
  return new Map(Object.entries(sexes)).get(wordsOf(String(columns[heading])).join(" "));
}

/**
 * Return the message of each edit check, with true where the tumour fails that check.
 * @param {Tumour} tumour
 * @param {"male" | "female" | undefined} sex
 */
export function editChecks({ morphology, topography, tnm }, sex) {
  const { checks } = required(registry);
  const otherSex = sex === "male" ? "female" : "male";
  const contraryStages = checks.stages_against[morphology[5]];
  const lacksEpithelium =
    isAmong(morphology, checks.common_carcinomas) && isAmong(topography, checks.without_epithelium);
  const isElsewhere = Object.entries(checks.only_at).some(
    ([types, sites]) => isAmong(morphology, types) && !isAmong(topography, sites),
  );
  return {
    "the morphology is unusual at this site": isMalignant(morphology) && (lacksEpithelium || isElsewhere),
    "this site has no in-situ tumours": morphology[5] === "2" && isAmong(topography, checks.never_in_situ),
    "the behaviour does not fit the stage": Boolean(contraryStages) && new RegExp(contraryStages).test(tnm ?? ""),
    "the site does not fit the patient's sex": Boolean(sex) && isAmong(topography, checks[`${otherSex}_sites`]),
    "the morphology does not fit the patient's sex": Boolean(sex) && isAmong(morphology, checks[`${otherSex}_types`]),
  };
}

/**
 * Return the messages of the checks that fail.
 * @param {Record<string, boolean>} checks
 */
export const failing = (checks) => Object.keys(checks).filter((reason) => checks[reason]);
