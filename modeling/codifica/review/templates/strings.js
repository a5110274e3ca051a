// Strings: the interface's phrases, numbers and dates, words as they are searched for, and excerpts of a note.
import { phrases } from "./data.js";
import { span } from "./dom.js";
/** @import { Mention, PhraseName } from "./types.js" */

const LANGUAGE = document.documentElement.lang;

/**
 * Return a phrase with its placeholders filled in.
 * @param {PhraseName} name
 * @param {Record<string, string | number>} values
 */
export const say = (name, values) => phrases[name].replace(/\{(\w+)\}/g, (_, key) => String(values[key]));

/** @param {...(string | false | null | undefined)} parts */
export const joinWithDots = (...parts) => parts.filter(Boolean).join(" · ");

/**
 * Return the coloured label of a flag, a decision or a note's state.
 * @param {string} name
 */
export const badge = (name) => span(`flag ${name}`, phrases.badges[name] ?? name);

/**
 * Return a reason for review as a sentence in the page's language.
 * @param {string} reason
 */
export const reasonText = (reason) => (phrases.reasons[reason] ?? reason).replace(/^./, (first) => first.toUpperCase());

/** @param {number | null | undefined} score */
export function formatPercent(score) {
  if (score == null) return "";
  if (score < 0.005) return "<1%";
  if (score > 0.995) return ">99%";
  return `${Math.round(100 * score)}%`;
}

/** @param {number} count */
export const formatCount = (count) => count.toLocaleString(LANGUAGE);
/** @param {string} iso */
export const formatTime = (iso) => new Date(iso).toLocaleString(LANGUAGE, { dateStyle: "short", timeStyle: "short" });
/** @param {string | null | undefined} iso */
export const formatDay = (iso) => (iso ? iso.split("-").reverse().join("/") : phrases.noDate);

/**
 * Return a text in lower case and without accents.
 * @param {string} text
 */
export const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/**
 * Return a text's words and numbers, folded.
 * @param {string} text
 * @returns {string[]}
 */
export const wordsOf = (text) => fold(text).match(/\p{L}+|\p{N}+/gu) ?? [];

/** @type {{ text: string, characters: string[] }} */
let lastSplit = { text: "", characters: [] };

/**
 * Return a text's code points, which a record's offsets count and a JavaScript string does not.
 * @param {string} text
 */
export function charactersOf(text) {
  if (lastSplit.text !== text) lastSplit = { text, characters: Array.from(text) };
  return lastSplit.characters;
}

/**
 * Return the text between two of a record's offsets.
 * @param {string} text
 * @param {number} start
 * @param {number} end
 */
export const excerpt = (text, start, end) => charactersOf(text).slice(Math.max(start, 0), end).join("");

/**
 * Return the start and end of each of a mention's fragments. An ordinary mention has one.
 * @param {Mention} mention
 * @returns {[number, number][]}
 */
export const offsetsOf = (mention) => (mention.fragments?.length ? mention.fragments : [[mention.start, mention.end]]);
