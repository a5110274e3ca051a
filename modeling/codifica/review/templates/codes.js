// What a code means, how a stage is written, and the search for a code by its digits or by words.
import { isAmong } from "./checks.js";
import { phrases, registry, scheme, vocabulary } from "./data.js";
import { required } from "./dom.js";
import { fold, joinWithDots, wordsOf } from "./strings.js";

/** @typedef {{ code: string, text?: string }} Result A code, with the term that matched if that may be shown. */
/** @typedef {Result & { words: string[][] }} Term `words` has the stems that may stand for each of its words. */
/** @typedef {Result & { score: number, likenesses: number[] }} Match There is a likeness for each query word. */

/**
 * @typedef {object} Search
 * @property {Result[]} results
 * @property {boolean} [isCode] True where the query is a code rather than words.
 * @property {boolean} [isSure] True where Enter may take the first result.
 */

/**
 * @typedef {object} Choices A list that the coder picks from.
 * @property {string[]} codes
 * @property {(code: string) => string} label
 * @property {(code: string) => string} explain
 * @property {(query: string) => Search} search
 */

const MOST_RESULTS = 40;
const STOP_WORDS = new Set("a al con d de del e el en l la las los o u y sai nos neom".split(" "));
const SIDE_WORDS = "derecho izquierdo dcho izdo izq bilateral";
const QUALIFYING_WORDS = "infiltrante invasor invasivo bien moderadamente poco pobremente diferenciado grado 1 2 3";
/** What a usual code adds to a score of at most 3, which is worth about one word of a term. */
const USUAL_BONUS = 0.3;
const NUMERALS = new Map(Object.entries({ i: "1", ii: "2", iii: "3", iv: "4", g: "grad" }));
/** One category of a stage in lower case: its prefix, its letter, its value, and any remarks such as (sn). */
const TNM_CATEGORY =
  /([yr]?[pc]?)([tnm])(is|[0-4](?:mic?|[a-e][1-3]?)?|mi|[ax])((?:\([a-z\d+-]+\))*)(?=[yr]?[pc]?[nm]|$)/gy;
const descriptions = new Map(Object.entries(vocabulary.descriptions ?? {}));
const synonyms = new Map(Object.entries(vocabulary.terms));

/**
 * Return the code that a code refines, such as 8140/3 for 8140/31, or "" if there is none.
 * @param {string} code
 */
function broader(code) {
  const shorter = scheme.refinement ? code.replace(new RegExp(scheme.refinement), "") : code;
  return shorter === code ? "" : shorter;
}

/**
 * Return the terminology's description of a code, or else of a broader one.
 * @param {string | null} code
 * @returns {string | undefined}
 */
export function describe(code) {
  return code ? (descriptions.get(code) ?? describe(broader(code))) : undefined;
}

/**
 * Return a term that stands in on the screen where no terminology is installed. It never enters a record.
 * @param {string | null} code
 * @returns {string | undefined}
 */
function everydayTerm(code) {
  return code ? (synonyms.get(code)?.[0] ?? everydayTerm(broader(code))) : undefined;
}

/**
 * @param {string | null} code
 * @param {string} [description]
 */
export const codeLabel = (code, description) => description ?? describe(code) ?? everydayTerm(code) ?? "";
/** @param {string} code */
export const siteLabel = (code) => registry?.sites.labels[code] ?? "";

/**
 * Return whether a tumour at a site can have a side, as in a paired organ or the skin.
 * @param {string} site
 */
export const isPaired = (site) => isAmong(site, required(registry).checks.paired_sites);

/**
 * Return the ICD-O-3.2 morphology for one of an earlier edition, such as 8936/3 for 8936/1, and any other as it is.
 * @param {string} morphology
 */
export const inCurrentEdition = (morphology) => registry?.currentCodes[morphology] ?? morphology;

/**
 * Return a stage as the registry stage writes it, so "PT3, pN1A" as pT3N1a. Return null if the text is no stage.
 * @param {string} typed
 */
export function normalisedTnm(typed) {
  const compact = typed
    .toLowerCase()
    .replace(/[\s,;.:/]|-(?!\))/g, "")
    .replace(/(?<=[tnm])o(?!l)/g, "0");
  const categories = [...compact.matchAll(TNM_CATEGORY)];
  const isWhole = categories.map(([written]) => written).join("") === compact;
  if (!isWhole || !/^t?n?m?$/.test(categories.map(([, , letter]) => letter).join(""))) return null;
  return categories
    .map(([, prefix, letter, value, remarks], index) => (index ? "" : prefix) + letter.toUpperCase() + value + remarks)
    .join("")
    .replace(/x|\(..is\)/g, (capitals) => capitals.toUpperCase());
}

/**
 * Return the named parts of a code, such as a morphology's behaviour or an occupation's ISCO group.
 * @param {string | null} code
 */
function partsOf(code) {
  /** @type {Record<string, string>} */
  const parts = {};
  for (const [name, pattern, prefix] of scheme.columns) {
    const match = code?.match(pattern);
    if (match) parts[name] ??= prefix + match[0];
  }
  return parts;
}

/**
 * Return in words what a code's parts mean.
 * @param {string | null} code
 */
export function explainCode(code) {
  const meanings = Object.entries(partsOf(code)).map(([name, value]) => {
    const heading = vocabulary.recordColumns[name];
    return phrases.columns[name]?.[value] ?? (heading && `${heading} ${value}`);
  });
  return joinWithDots(...meanings);
}

/**
 * Return the fields that a record holds beside a code.
 * @param {string | null} code
 * @returns {{ description?: string }}
 */
export function fieldsBeside(code) {
  const parts = partsOf(code);
  const recorded = Object.keys(vocabulary.recordColumns).map((name) => [name, parts[name]]);
  return { description: describe(code), ...Object.fromEntries(recorded) };
}

/**
 * Return a word without its gender and number, so that "enfermeras" finds "enfermero".
 * @param {string} word
 */
const stemOf = (word) => NUMERALS.get(word) ?? (word.length > 3 ? word.replace(/[aeo]s?$/, "") : word);

/** @param {string} text */
function stemsOf(text) {
  // "No Hodgkin" becomes one word, which "Hodgkin" does not find.
  const words = wordsOf(fold(text).replace(/\b(no|sin)[ -]+(?=\p{L})/gu, "no"));
  return words.filter((word) => !STOP_WORDS.has(word)).map(stemOf);
}

/**
 * Return whether two words differ by one letter that is changed, added, dropped or swapped with the next.
 * @param {string} first
 * @param {string} second
 */
function isOneEditApart(first, second) {
  let start = 0;
  while (start < first.length && first[start] === second[start]) start++;
  /** @type {(inFirst: number, inSecond: number) => boolean} */
  const agreeAfter = (inFirst, inSecond) => first.slice(start + inFirst) === second.slice(start + inSecond);
  const isSwap = first[start] === second[start + 1] && first[start + 1] === second[start];
  return agreeAfter(1, 1) || agreeAfter(1, 0) || agreeAfter(0, 1) || (isSwap && agreeAfter(2, 2));
}

/**
 * Return the known stems that a query's stem may mean, each with its likeness from 0 to 1.
 * @param {string} typed
 * @param {string[]} known
 */
function similarStems(typed, known) {
  const begun = known.filter((stem) => stem === typed || (stem.startsWith(typed) && !/\d/.test(typed)));
  if (begun.length || typed.length <= 3) return new Map(begun.map((stem) => [stem, stem === typed ? 1 : 0.8]));
  return new Map(known.filter((stem) => isOneEditApart(stem, typed)).map((stem) => [stem, 0.7]));
}

/**
 * Return the word of a term that is most like a query's word, with its likeness.
 * @param {Set<string[]>} words
 * @param {Map<string, number>} similar The stems that the query's word may mean.
 */
function likestWord(words, similar) {
  let best = { likeness: 0, stems: /** @type {string[]} */ ([]) };
  for (const stems of words) {
    for (const stem of stems) {
      const likeness = similar.get(stem) ?? 0;
      if (likeness > best.likeness) best = { likeness, stems };
    }
  }
  return best;
}

/**
 * @param {string} code
 * @param {string} text
 * @returns {Term}
 */
const termOf = (code, text) => ({ code, text, words: stemsOf(text).map((stem) => [stem]) });

/** Codes that are searched by their digits or by their terms. The indexes are built at the first search. */
export class CodeList {
  /** @type {{ bare: string, code: string }[] | undefined} */
  #spellings;
  /** @type {{ terms: Term[], counts: Map<string, number> } | undefined} */
  #index;

  /**
   * @param {object} list
   * @param {string[]} list.codes
   * @param {() => Term[]} list.terms
   * @param {string} list.prefix The letter that may be typed before a code.
   * @param {Choices["label"]} list.label
   * @param {Choices["explain"]} [list.explain]
   * @param {boolean} [list.isOpen] True where any well-formed code may be entered.
   * @param {(code: string) => number} list.usualness From 1 for the commonest code, through 0, to -1 for a last resort.
   * @param {string} [list.asides] Words that a query may add to a whole term, and still mean that term's code.
   */
  constructor({ codes, terms, prefix, label, explain = () => "", isOpen = false, usualness, asides = "" }) {
    this.usualness = usualness;
    this.asides = new Set(stemsOf(asides));
    this.codes = codes;
    this.terms = terms;
    this.prefix = prefix;
    this.label = label;
    this.explain = explain;
    this.isOpen = isOpen;
  }

  /**
   * Return a code without punctuation or prefix: M-8140/3, 8140/3 and 81403 are one code, and so are C18.7 and 187.
   * @param {string} typed
   */
  bare(typed) {
    const lettersAndDigits = typed.toUpperCase().replace(/[^\p{L}\p{N}]/gu, "");
    return lettersAndDigits.replace(new RegExp(`^${this.prefix}(?=\\d)`), "");
  }

  /**
   * Return the codes that the typed characters spell, and the longer ones that they begin.
   * @param {string} typed
   */
  byDigits(typed) {
    this.#spellings ??= this.codes.map((code) => ({ bare: this.bare(code), code }));
    const wanted = this.bare(typed);
    const begun = wanted ? this.#spellings.filter(({ bare }) => bare.startsWith(wanted)) : [];
    const whole = begun.filter(({ bare }) => bare === wanted).map(({ code }) => code);
    // 2211.11 and 2211.1.1 have the same digits.
    const exact = whole.includes(typed) ? [typed] : whole;
    return { exact, longer: begun.map(({ code }) => code).filter((code) => !exact.includes(code)) };
  }

  /**
   * @param {string} query
   * @returns {Search}
   */
  search(query) {
    const typed = query.trim();
    const { exact, longer } = this.byDigits(typed);
    const isCode = /^\d/.test(this.bare(typed)) && !/\p{L}{3}/u.test(this.bare(typed));
    const plain = longer.filter((code) => descriptions.has(code) || synonyms.has(code) || !broader(code));
    const labelledFirst = [...plain.filter((code) => this.label(code)), ...plain.filter((code) => !this.label(code))];
    const results = [...exact, ...(plain.length ? labelledFirst : longer)].map((code) => ({ code }));
    if (!isCode) results.push(...this.#byWords(typed).filter(({ code }) => !exact.includes(code)));
    const isNew = this.isOpen && typed !== "" && !exact.length && new RegExp(`^(?:${scheme.pattern})$`).test(typed);
    if (isNew) results.unshift({ code: typed });
    // A code that is only begun is never completed unasked.
    const isSure = isNew || (isCode ? exact.length === 1 : results.length > 0);
    return { results: results.slice(0, MOST_RESULTS), isCode, isSure };
  }

  /**
   * Rank the codes by how much of the query a term has, rare words counting most, by how little else it has, and by how
   * usual the code is. A term that is the query comes before all.
   * @param {string} query
   */
  #byWords(query) {
    this.#index ??= this.#buildIndex();
    const { terms, counts } = this.#index;
    const queryWords = [...new Set(stemsOf(query))].map((typed) => {
      const similar = similarStems(typed, [...counts.keys()]);
      const uses = [...similar.keys()].reduce((sum, stem) => sum + (counts.get(stem) ?? 0), 0);
      const weight = Math.log(1 + terms.length / (uses || terms.length / 20));
      return { similar, weight, isAside: this.asides.has(typed) };
    });
    const totalWeight = queryWords.reduce((sum, { weight }) => sum + weight, 0);
    /** @param {number[]} likenesses */
    const shareOfQuery = (likenesses) =>
      likenesses.reduce((sum, likeness, index) => sum + (likeness * queryWords[index].weight) / totalWeight, 0);

    /** @type {Map<string, Match>} */
    const bestByCode = new Map();
    for (const { code, text, words } of terms) {
      // Each word of the term answers one word of the query, so "superior externo" is not "superiores o externos".
      const unanswered = new Set(words);
      const likenesses = queryWords.map(({ similar }) => {
        const { likeness, stems } = likestWord(unanswered, similar);
        unanswered.delete(stems);
        return likeness;
      });
      const shareOfTerm = 1 - unanswered.size / words.length;
      queryWords.forEach(({ isAside }, index) => {
        if (isAside && shareOfTerm === 1) likenesses[index] ||= 0.9;
      });
      const score = 2 * shareOfQuery(likenesses) + shareOfTerm;
      if (score > (bestByCode.get(code)?.score ?? 0)) bestByCode.set(code, { code, text, score, likenesses });
    }

    // A graded code has the synonyms of its plain one, and comes before it only where the query has more of it.
    for (const match of bestByCode.values()) {
      const plain = bestByCode.get(broader(match.code));
      if (!plain) continue;
      const together = plain.likenesses.map((likeness, index) => Math.max(likeness, match.likenesses[index]));
      const gain = shareOfQuery(together) - shareOfQuery(plain.likenesses);
      match.score = plain.score + 2 * gain - (gain > 0 ? 0.05 : 0.4);
    }

    // Of a type's behaviours, a registry most often wants the malignant one.
    /** @param {Match} match */
    const malignancy = ({ code }) => Number(/^\d{4}\/3/.test(code));
    /** @param {Match} match */
    const rank = ({ code, score }) => (score > 2.999 ? 4 : score) + USUAL_BONUS * this.usualness(code);
    return [...bestByCode.values()]
      .filter(({ likenesses }) => shareOfQuery(likenesses) > 0.25)
      .sort((a, b) => rank(b) - rank(a) || malignancy(b) - malignancy(a) || a.code.length - b.code.length);
  }

  /** Return the terms of this list's codes, and the number of terms that each stem is in. */
  #buildIndex() {
    const allowed = new Set(this.codes);
    const terms = this.terms().filter(({ code }) => allowed.has(code));
    /** @type {Map<string, number>} */
    const counts = new Map();
    for (const { words } of terms) {
      for (const stem of new Set(words.flat())) counts.set(stem, (counts.get(stem) ?? 0) + 1);
    }
    return { terms, counts };
  }
}

/** Return each site's label, and its synonyms. A synonym is a set of choices for each word, so it cannot be shown. */
function siteTerms() {
  /** @type {Term[]} */
  const terms = [];
  const synonymsBySite = registry?.sites.synonyms ?? {};
  for (const [code, siteSynonyms] of Object.entries(synonymsBySite)) {
    terms.push(termOf(code, siteLabel(code)));
    // A subsite's name may come with any word for its organ, as in "antro gástrico".
    const organSynonyms = code.endsWith("9") ? [] : (synonymsBySite[`${code.slice(0, 3)}.9`] ?? []);
    const organ = organSynonyms.flatMap((synonym) => (synonym.length === 1 ? synonym[0].flatMap(stemsOf) : []));
    for (const synonym of siteSynonyms) {
      const words = synonym.map((choices) => choices.flatMap(stemsOf)).filter((stems) => stems.length);
      terms.push({ code, words });
      if (organ.length) terms.push({ code, words: [...words, organ] });
    }
  }
  return terms;
}

/**
 * Return a list of a few named values, which are searched by the beginnings of their words. "" is for none.
 * @param {Record<string, string>} names
 * @returns {Choices}
 */
export function namedChoices(names) {
  const codes = [...Object.keys(names), ""];
  /** @param {string} code */
  const label = (code) => (code ? (names[code] ?? code) : phrases.notStated);
  /** @param {string} query */
  const search = (query) => {
    /** @param {string} code */
    const hasEveryWord = (code) =>
      stemsOf(query).every((typed) => stemsOf(label(code)).some((stem) => stem.startsWith(typed)));
    const begun = codes.filter((code) => fold(label(code)).startsWith(fold(query)));
    const results = (begun.length ? begun : codes.filter(hasEveryWord)).map((code) => ({ code }));
    return { results, isSure: results.length === 1 };
  };
  return { codes, label, search, explain: () => "" };
}

const usualCodes = new Map(vocabulary.usualCodes.map((code, place) => [code, 1 - place / 1000]));
const organNames = Object.entries(registry?.sites.labels ?? {}).flatMap(([code, name]) => (code[3] ? [] : name));
const schemeList = {
  codes: vocabulary.codes
    .flatMap(({ stems, endings }) => stems.flatMap((stem) => endings.map((end) => stem + end)))
    .sort(),
  terms: () => [...synonyms].flatMap(([code, texts]) => texts.map((text) => termOf(code, text))),
  prefix: scheme.prefix,
  label: codeLabel,
  explain: explainCode,
  isOpen: !vocabulary.isListed,
  usualness: (/** @type {string} */ code) => usualCodes.get(code) ?? 0,
};
export const mentionCodes = new CodeList(schemeList);
// A tumour has its grade apart, and a metastasis the behaviour of its primary.
export const morphologies = new CodeList({
  ...schemeList,
  codes: schemeList.codes.filter((code) => /^\d{4}\/[0-3]$/.test(code)),
  terms: () => schemeList.terms().map((term) => ({ ...term, code: inCurrentEdition(term.code) })),
  asides: [QUALIFYING_WORDS, SIDE_WORDS, ...organNames].join(" "),
});
export const sites = new CodeList({
  codes: Object.keys(registry?.sites.synonyms ?? {}),
  terms: siteTerms,
  prefix: "C",
  label: siteLabel,
  // A .8 is for a tumour that spans several subsites, and a .9 for the organ with no subsite.
  usualness: (code) => ({ 8: -1, 9: 1 })[code[4]] ?? (usualCodes.get(code) ?? 0) / 2,
  asides: SIDE_WORDS,
});
export const grades = namedChoices(phrases.grades);
export const sides = namedChoices(phrases.sides);
