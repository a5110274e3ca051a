// What a code means, and the search for one by its digits or by words.
const MOST_FOUND = 40;
const STOP_WORDS = new Set("a al con d de del e el en l la las los o u y sai nos neom".split(" "));
const NUMERALS = new Map(Object.entries({ i: "1", ii: "2", iii: "3", iv: "4", g: "grad" }));
const descriptions = new Map(Object.entries(vocabulary.descriptions ?? {}));
const synonyms = new Map(Object.entries(vocabulary.terms));

function broader(code) {
  const shorter = scheme.refinement ? code.replace(new RegExp(scheme.refinement), "") : code;
  return shorter === code ? undefined : shorter;
}

const describe = (code) => code && (descriptions.get(code) ?? describe(broader(code)));
// With no terminology, one of the project's own terms stands in on the screen. It never enters a record.
const ownTerm = (code) => code && (synonyms.get(code)?.[0] ?? ownTerm(broader(code)));
const labelOf = (code, description) => description ?? describe(code) ?? ownTerm(code) ?? "";
const siteLabel = (code) => registry.sites.labels[code] ?? "";

function columnsOf(code) {
  const values = {};
  for (const [name, pattern, prefix] of scheme.columns) {
    const found = code?.match(pattern);
    if (found) values[name] ??= prefix + found[0];
  }
  return values;
}

// Such as a tumour's behaviour, or an occupation's ISCO group.
function factsOf(code) {
  const { recordColumns } = vocabulary;
  const inWords = ([name, value]) => phrases.columns[name]?.[value] ?? (recordColumns[name] && `${recordColumns[name]} ${value}`);
  return joined(...Object.entries(columnsOf(code)).map(inWords));
}

// The fields that the record holds beside a code.
function detailsOf(code) {
  const columns = columnsOf(code);
  const kept = Object.keys(vocabulary.recordColumns).map((name) => [name, columns[name]]);
  return { description: describe(code) ?? undefined, ...Object.fromEntries(kept) };
}

// Without gender and number: "enfermeras" finds "enfermero".
const stem = (word) => NUMERALS.get(word) ?? (word.length > 3 ? word.replace(/[aeo]s?$/, "") : word);
// "No Hodgkin" is one word, which "Hodgkin" does not find.
const stemsOf = (text) => wordsOf(fold(text).replace(/\b(no|sin)[ -]+(?=\p{L})/gu, "no")).filter((word) => !STOP_WORDS.has(word)).map(stem);

function isOneEditApart(first, second) {
  let start = 0;
  while (start < first.length && first[start] === second[start]) start++;
  const agree = (a, b) => first.slice(start + a) === second.slice(start + b);
  return agree(1, 1) || agree(1, 0) || agree(0, 1) || (agree(2, 2) && first[start] === second[start + 1] && first[start + 1] === second[start]);
}

class CodeList {
  // `terms` gives each term's code, its text if it may be shown, and the choices for each of its words.
  constructor({ codes, terms, prefix, label, facts = () => "", isOpen = false }) {
    Object.assign(this, { codes, terms, prefix, label, facts, isOpen });
  }

  // M-8140/3, 8140/3 and 81403 are one code, and so are C18.7 and 187.
  bare(typed) {
    return typed.toUpperCase().replace(/[^\p{L}\p{N}]/gu, "").replace(new RegExp(`^${this.prefix}(?=\\d)`), "");
  }

  // The codes that it spells, and then those that it begins.
  spelled(typed) {
    this.byBare ??= this.codes.map((code) => [this.bare(code), code]);
    const bare = this.bare(typed);
    const begun = bare ? this.byBare.filter(([its]) => its.startsWith(bare)) : [];
    const whole = begun.filter(([its]) => its === bare).map(([, code]) => code);
    // 2211.11 and 2211.1.1 have the same digits.
    const exact = whole.includes(typed) ? [typed] : whole;
    return { exact, longer: begun.map(([, code]) => code).filter((code) => !exact.includes(code)) };
  }

  // `isSure` where Enter may take the first: a code that is only begun is never completed unasked.
  search(query) {
    const typed = query.trim();
    const { exact, longer } = this.spelled(typed);
    const isCode = /^\d/.test(this.bare(typed)) && !/\p{L}{3}/u.test(this.bare(typed));
    const isPlain = (code) => descriptions.has(code) || synonyms.has(code) || !broader(code);
    const isNamed = (code) => Boolean(this.label(code));
    const begun = longer.filter(isPlain).sort((a, b) => isNamed(b) - isNamed(a));
    const found = [...exact, ...(begun.length ? begun : longer)].map((code) => ({ code }));
    if (!isCode) found.push(...this.worded(typed).filter(({ code }) => !exact.includes(code)));
    const isNew = this.isOpen && typed && !exact.length && new RegExp(`^(?:${scheme.pattern})$`).test(typed);
    if (isNew) found.unshift({ code: typed });
    return { found: found.slice(0, MOST_FOUND), isCode, isSure: Boolean(isNew) || (isCode ? exact.length === 1 : found.length > 0) };
  }

  // By how much of the query a term has, rare words counting most, and then by how little else it has.
  worded(query) {
    this.index ??= this.indexed();
    const { terms, counts } = this.index;
    const wanted = [...new Set(stemsOf(query))].map((word) => {
      const likeness = (its) => (its === word ? 1 : its.startsWith(word) && !/\d/.test(word) ? 0.8 : 0);
      let matches = [...counts.keys()].map((its) => [its, likeness(its)]).filter(([, value]) => value);
      if (!matches.length && word.length > 3) matches = [...counts.keys()].filter((its) => isOneEditApart(its, word)).map((its) => [its, 0.7]);
      const uses = matches.reduce((sum, [its]) => sum + counts.get(its), 0);
      return { matches: new Map(matches), weight: Math.log(1 + terms.length / (uses || terms.length / 20)) };
    });
    const whole = wanted.reduce((sum, { weight }) => sum + weight, 0);
    const share = (likenesses) => likenesses.reduce((sum, its, index) => sum + (its * wanted[index].weight) / whole, 0);
    const best = new Map();
    for (const { code, text, words } of terms) {
      const likenesses = wanted.map(({ matches }) => words.reduce((most, choices) => Math.max(most, ...choices.map((its) => matches.get(its) ?? 0)), 0));
      const score = 2 * share(likenesses) + Math.min(likenesses.filter(Boolean).length / words.length, 1);
      if (score > (best.get(code)?.score ?? 0)) best.set(code, { code, text, score, likenesses });
    }
    // A graded code has the synonyms of its plain one, and comes before it only where the query has more of it.
    for (const found of best.values()) {
      const plain = best.get(broader(found.code));
      const both = plain?.likenesses.map((its, index) => Math.max(its, found.likenesses[index]));
      if (plain) found.score = plain.score + 2 * (share(both) - share(plain.likenesses)) - (share(both) > share(plain.likenesses) ? 0.05 : 0.4);
    }
    const fitting = [...best.values()].filter(({ likenesses }) => share(likenesses) > 0.25);
    // Of a type's behaviours, a registry most often wants the malignant one.
    const isCancer = ({ code }) => /^\d{4}\/3/.test(code);
    return fitting.sort((a, b) => b.score - a.score || isCancer(b) - isCancer(a) || a.code.length - b.code.length);
  }

  indexed() {
    const allowed = new Set(this.codes);
    const counts = new Map();
    const terms = this.terms().filter(({ code }) => allowed.has(code));
    for (const term of terms) {
      term.words = term.words?.map((choices) => choices.flatMap(stemsOf)).filter((its) => its.length) ?? stemsOf(term.text).map((its) => [its]);
      for (const word of new Set(term.words.flat())) counts.set(word, (counts.get(word) ?? 0) + 1);
    }
    return { terms, counts };
  }
}

const mentionCodes = new CodeList({
  codes: vocabulary.codes.flatMap(({ stems, endings }) => stems.flatMap((its) => endings.map((end) => its + end))).sort(),
  terms: () => [...synonyms].flatMap(([code, texts]) => texts.map((text) => ({ code, text }))),
  prefix: scheme.prefix,
  label: labelOf,
  facts: factsOf,
  isOpen: !vocabulary.isListed,
});
// A tumour has its grade apart, and a metastasis the behaviour of its primary.
const morphologies = registry && new CodeList({ ...mentionCodes, codes: mentionCodes.codes.filter((code) => /^\d{4}\/[0-3]$/.test(code)) });
const sites =
  registry &&
  new CodeList({
    codes: Object.keys(registry.sites.synonyms),
    terms: () =>
      Object.entries(registry.sites.synonyms).flatMap(([code, its]) => [{ code, text: siteLabel(code) }, ...its.map((words) => ({ code, words }))]),
    prefix: "C",
    label: siteLabel,
  });

// A few named values, found by the beginnings of their words. "" is for none.
function choicesOf(names) {
  const codes = [...Object.keys(names), ""];
  const label = (code) => (code ? (names[code] ?? code) : phrases.notStated);
  const fits = (code, query) => stemsOf(query).every((word) => stemsOf(label(code)).some((its) => its.startsWith(word)));
  const search = (query) => {
    const begun = codes.filter((code) => fold(label(code)).startsWith(fold(query)));
    const found = (begun.length ? begun : codes.filter((code) => fits(code, query))).map((code) => ({ code }));
    return { found, isSure: found.length === 1 };
  };
  return { codes, label, search, facts: () => "" };
}
const [grades, sides] = [phrases.grades, phrases.sides].map(choicesOf);
