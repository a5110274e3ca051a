// The entry point of the single file, and of a notebook's view.
import { pageStore } from "./page_store.js";
import { startPage } from "./start.js";

startPage(pageStore);
