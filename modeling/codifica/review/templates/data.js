// The data that page.py puts in the page.
import { byId } from "./dom.js";
/** @import { PageData } from "./types.js" */

/** @type {PageData} */
const pageData = JSON.parse(byId("data").textContent);
export const records = pageData.records;
export const certainties = pageData.certainties;
export const phrases = pageData.phrases;
export const projectId = pageData.projectId;
export const vocabulary = pageData.vocabulary;
export const scheme = vocabulary.scheme;
/** The tables of a tumour model, or null for any other model. */
export const registry = vocabulary.registry;
