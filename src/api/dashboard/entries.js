// The searchable table of entries, and deleting from it.
import { call, latestOnly } from "./api.js";
import {
  age, byId, cell, count, element, entryCount, facts, keyButton, moment, nameCell, numberCell, redraw,
  repositoryName, shortRef, showDialog, size,
} from "./page.js";
import { valuesOf } from "./search.js";

const PAGE_SIZE = 15;
// Counting further than this past the page could take longer than finding it.
const COUNTED_AHEAD = 10000;
const DELETED_PER_CALL = 5000;

let page = 1;

// A ref may be typed as the table shows it.
function fullRef(ref) {
  if (/^(refs\/|\*|$)/.test(ref)) return ref;
  return /^(pull\/|tags\/|shared$)/.test(ref) ? `refs/${ref}` : `refs/heads/${ref}`;
}

function search() {
  const { sort, ref, ...filter } = valuesOf(byId("search"));
  return { sort, filter: { ...filter, scope: fullRef(ref) } };
}

const describe = (entry) => facts({
  Key: entry.key,
  Tool: entry.tool,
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

function reportDeleting(tone, text) {
  byId("deleting").className = `notice ${tone}`;
  byId("deleting").textContent = text;
}

// `deleted` is how many had gone by then. A server that is frozen may yet do what it was asked.
function reportFailure(failure, deleted = 0) {
  const outcome = failure.cause?.name === "TimeoutError" ? "Perhaps not deleted" : "Not deleted";
  reportDeleting("bad", `${deleted > 0 ? `Stopped after ${entryCount(deleted)}` : outcome}: ${failure.message}`);
}

async function deleteAll(path, parameters) {
  let deleted = 0, freed = 0;
  reportDeleting("warning", "Deleting…");
  try {
    for (let answer; !answer || answer.more;) {
      answer = await call(path, parameters, "DELETE");
      deleted += answer.entries;
      freed += answer.bytes;
    }
    reportDeleting("good", `Deleted ${entryCount(deleted)} (${size(freed)}).`);
  } catch (failure) {
    reportFailure(failure, deleted);
  }
  // The button that had the focus may go with its row.
  byId("entry-count").focus();
  dispatchEvent(new Event("stale"));
}

async function deleteEntry(entry) {
  if (await showDialog("Delete this entry?", [describe(entry)], { asks: true })) await deleteAll(`cache-entries/${entry.id}`);
}

// Only what was there when it was counted: nobody agreed to what has been saved since.
export async function deleteMatching() {
  const { filter } = search();
  const conditions = facts({
    "Key starts with": filter.prefix,
    Ref: filter.scope,
    Run: filter.run,
    Tool: filter.tool,
    Repository: filter.repoId && byId("search").elements.repoId.selectedOptions[0].text,
  });
  reportDeleting("warning", "Counting…");
  const counted = await call("cache-entries", { ...filter, dryRun: true }, "DELETE").catch(reportFailure);
  if (!counted) return;
  const { entries, bytes, maxId } = counted;
  reportDeleting("warning", entries === 0 ? "Not deleted: no entry matches any more." : "");
  if (entries > 0 && await showDialog(`Delete ${entryCount(entries)} (${size(bytes)})?`, [conditions], { asks: true })) {
    await deleteAll("cache-entries", { ...filter, maxId, limit: DELETED_PER_CALL });
  }
}

const entryRow = (entry) => element("tr", {},
  cell(keyButton(`entry ${entry.id}`, entry.key, () => showDialog(`Entry ${entry.id}`, [describe(entry)]))),
  cell(entry.tool), nameCell(repositoryName(entry)), nameCell(shortRef(entry.scope)),
  numberCell(size(entry.sizeBytes)), numberCell(count(entry.hits)),
  cell(age(entry.updatedAt)), cell(age(entry.accessedAt)),
  cell(element("button", {
    "data-identity": `delete ${entry.id}`, class: "link danger", "aria-label": `Delete ${entry.key}`,
    onclick: () => deleteEntry(entry),
  }, "Delete")));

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
  redraw(byId("entries"), items.map(entryRow));
  byId("entry-count").textContent = total === 0
    ? "No entry matches."
    : `${count(skipped + 1)} to ${count(last)} of ${isCut ? "at least " : ""}${entryCount(total)}`;
  byId("previous").disabled = skipped === 0;
  byId("next").disabled = last >= total;
  byId("delete-matching").hidden = !isFiltered || total === 0;
});

export function turnEntryPage(by) {
  byId("deleting").textContent = "";
  page = Math.max(1, page + by);
  return loadEntries();
}
