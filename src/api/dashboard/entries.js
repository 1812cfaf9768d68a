// The searchable table of entries, and deleting from it.
import { call, latestOnly } from "./api.js";
import {
  age, byId, cell, count, element, entryCount, facts, keyButton, moment, numberCell, repositoryName,
  shortRef, showDialog, size,
} from "./page.js";

const PAGE_SIZE = 15;
// Counting further than this past the page could take longer than finding it.
const COUNTED_AHEAD = 10000;
const DELETED_PER_CALL = 5000;

let page = 1;

function search() {
  const { sort, ...filter } = Object.fromEntries(new FormData(byId("search")));
  return { sort, filter };
}

const describe = (entry) => facts({
  Key: entry.key,
  Repository: repositoryName(entry),
  Ref: entry.scope,
  Version: entry.version,
  Size: size(entry.sizeBytes),
  Saved: moment(entry.updatedAt),
  "Last used": entry.accessedAt && moment(entry.accessedAt),
  Hits: count(entry.hits),
  Dead: entry.dead ? "yes, so it is evicted first" : null,
  Run: entry.run,
  Workflow: entry.workflow,
  Actor: entry.actor,
  Client: entry.client,
  Runner: entry.runner,
  Compression: entry.gzip ? "gzip" : null,
  "Storage Location": entry.locationId,
});

// The button that had the focus is gone with its row.
function finishDeleting() {
  byId("entry-count").focus();
  dispatchEvent(new Event("stale"));
}

async function deleteEntry(entry) {
  if (!(await showDialog("Delete this entry?", [describe(entry)], { asks: true }))) return;
  await call(`cache-entries/${entry.id}`, {}, "DELETE");
  finishDeleting();
}

// Only what was there when it was counted: nobody agreed to what has been saved since.
export async function deleteMatching() {
  const { filter } = search();
  const { entries, bytes, maxId } = await call("cache-entries", { ...filter, dryRun: true }, "DELETE");
  const conditions = facts({
    "Key starts with": filter.prefix,
    Run: filter.run,
    Repository: filter.repoId && byId("search").elements.repoId.selectedOptions[0].text,
  });
  const question = `Delete ${entryCount(entries)} (${size(bytes)})?`;
  if (entries === 0 || !(await showDialog(question, [conditions], { asks: true }))) return;
  for (let more = true; more;) {
    byId("entry-count").textContent = "Deleting…";
    ({ more } = await call("cache-entries", { ...filter, maxId, limit: DELETED_PER_CALL }, "DELETE"));
  }
  finishDeleting();
}

const entryRow = (entry) => element("tr", {},
  cell(keyButton(entry.key, () => showDialog(`Entry ${entry.id}`, [describe(entry)]))),
  cell(repositoryName(entry)), cell(shortRef(entry.scope)),
  numberCell(size(entry.sizeBytes)), numberCell(count(entry.hits)),
  cell(age(entry.updatedAt)), cell(age(entry.accessedAt)),
  cell(element("button", { class: "link danger", "aria-label": `Delete ${entry.key}`, onclick: () => deleteEntry(entry) }, "Delete")));

async function readPage() {
  const { sort, filter } = search();
  const skipped = (page - 1) * PAGE_SIZE;
  const countLimit = skipped + COUNTED_AHEAD;
  const answer = await call("cache-entries", { ...filter, sort, page, countLimit, itemsPerPage: PAGE_SIZE });
  if (answer.items.length > 0 || page === 1) {
    return { ...answer, skipped, isCut: answer.total === countLimit, isFiltered: Object.values(filter).some(Boolean) };
  }
  page = Math.max(1, Math.min(page - 1, Math.ceil(answer.total / PAGE_SIZE)));
  return readPage();
}

export const loadEntries = latestOnly(readPage, ({ items, total, skipped, isCut, isFiltered }) => {
  const last = skipped + items.length;
  byId("entries").replaceChildren(...items.map(entryRow));
  byId("entry-count").textContent = total === 0
    ? "No entry matches."
    : `${count(skipped + 1)} to ${count(last)} of ${isCut ? "at least " : ""}${entryCount(total)}`;
  byId("previous").disabled = skipped === 0;
  byId("next").disabled = last >= total;
  byId("delete-matching").hidden = !isFiltered || total === 0;
});

export function turnPage(by) {
  page = Math.max(1, page + by);
  return loadEntries();
}
