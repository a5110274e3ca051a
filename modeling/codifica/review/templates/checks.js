// The edit checks, as registry/checks.py has them, over the same tables.
import { registry } from "./data.js";
import { required } from "./dom.js";
import { fold, wordsOf } from "./strings.js";
/** @import { Family, Tumour } from "./types.js" */

/**
 * Return whether a code is in a list of beginnings and ranges, such as "C40-C42.1 C47".
 * @param {string} code
 * @param {string} ranges
 */
export function isAmong(code, ranges) {
  /** @param {string} range */
  const holdsCode = (range) => {
    const [low, high = low] = range.split("-");
    return low <= code && code.slice(0, high.length) <= high;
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
 * Return the patient's sex from the first of a note's columns that states it.
 * @param {Record<string, unknown>} [columns]
 */
export function sexIn(columns = {}) {
  const { sexColumns, sexes } = required(registry);
  const cell = Object.keys(columns)
    .filter((heading) => wordsOf(heading).some((word) => sexColumns.includes(word)))
    .map((heading) => fold(String(columns[heading])).replace(/^\s+|[\s.]+$/g, ""))
    .find((text) => Object.hasOwn(sexes, text));
  return cell ? sexes[cell] : undefined;
}

/**
 * Return the patient's age in years from the first of a note's columns that states it.
 * @param {Record<string, unknown>} [columns]
 */
export function ageIn(columns = {}) {
  const { ageHeading, ageCell, checks } = required(registry);
  return Object.keys(columns)
    .filter((heading) => fold(heading).trim().match(ageHeading))
    .map((heading) => Number(fold(String(columns[heading])).trim().match(ageCell)?.[1]))
    .find((age) => age <= checks.oldest_age);
}

/**
 * Return whether a morphology seldom or never arises at a topography.
 * @param {string} morphology
 * @param {string} topography
 */
function isUnusualAt(morphology, topography) {
  const { checks } = required(registry);
  /** @param {Record<string, Family>} families */
  const hasSite = (families) =>
    Object.values(families)
      .filter(({ types }) => isAmong(morphology, types))
      .map(({ sites }) => isAmong(topography, sites));
  const isMisplaced = hasSite(checks.only_at).includes(false) || hasSite(checks.never_at).includes(true);
  return isMisplaced && !hasSite(checks.also_at).includes(true);
}

/**
 * @param {Tumour} tumour
 * @param {number} age
 */
function isUnusualAge({ morphology, topography }, age) {
  const isOutside = Object.values(required(registry).checks.usual_ages).some(
    ({ types, sites, youngest = age, oldest = age }) =>
      isAmong(morphology, types) && isAmong(topography, sites) && (age < youngest || age > oldest),
  );
  return isMalignant(morphology) && isOutside;
}

/**
 * Return the message of each edit check, with true where the tumour fails that check.
 * @param {Tumour} tumour
 * @param {"male" | "female" | undefined} sex
 * @param {number} [age]
 */
export function editChecks(tumour, sex, age) {
  const { morphology, topography, tnm, grade, laterality } = tumour;
  const { checks } = required(registry);
  const otherSex = sex === "male" ? "female" : "male";
  const contraryStages = checks.stages_against[morphology[5]];
  const hasContraryGrade = Object.entries(checks.grades_against).some(
    ([grades, types]) => isAmong(grade ?? "", grades) && isAmong(morphology, types),
  );
  return {
    "the morphology is unusual at this site": isReportable(tumour) && isUnusualAt(morphology, topography),
    "this site has no in-situ tumours": morphology[5] === "2" && isAmong(topography, checks.never_in_situ),
    "the behaviour does not fit the stage": Boolean(contraryStages) && new RegExp(contraryStages).test(tnm ?? ""),
    "the site does not fit the patient's sex": Boolean(sex) && isAmong(topography, checks[`${otherSex}_sites`]),
    "the morphology does not fit the patient's sex": Boolean(sex) && isAmong(morphology, checks[`${otherSex}_types`]),
    "the age is unusual for this tumour": age !== undefined && isUnusualAge(tumour, age),
    "only an invasive tumour has a grade": Boolean(grade) && grade !== "9" && "012".includes(morphology[5]),
    "the grade does not fit the morphology": hasContraryGrade,
    "this site has no left or right side": Boolean(laterality) && !isAmong(topography, checks.paired_sites),
  };
}

/**
 * Return the messages of the checks that fail.
 * @param {Record<string, boolean>} checks
 */
export const failing = (checks) => Object.keys(checks).filter((reason) => checks[reason]);
