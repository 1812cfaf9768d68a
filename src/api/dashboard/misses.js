// Recent misses, and the explanation of one key.
import { call, latestOnly } from "./api.js";
import {
  age, byId, cell, count, element, facts, keyButton, moment, redraw, repositoryName, shortRef, showDialog,
} from "./page.js";
import { valuesOf } from "./search.js";

const PAGE_SIZE = 20;

let skipped = 0;

// The label and the tone of each outcome.
export const OUTCOMES = {
  hit: ["Hit", "good"],
  never_saved: ["Never saved", ""],
  other_version: ["Other version", "warning"],
  other_scope: ["Other branch", "warning"],
  uploading: ["Still uploading", ""],
  abandoned: ["Upload unfinished", "warning"],
  dropped: ["Not kept", "warning"],
  evicted: ["Evicted", "warning"],
  expired: ["Expired", ""],
  retention: ["Removed by a rule", ""],
  deleted: ["Deleted", ""],
  dangling: ["Bytes gone", "bad"],
  damaged: ["Bytes damaged", "bad"],
  store_failed: ["Store failed", "bad"],
  database_failed: ["Database failed", "bad"],
  blobs_gone: ["Outputs gone", "warning"],
  unexamined: ["Not examined", ""],
};

function badge(outcome) {
  const [label, tone] = OUTCOMES[outcome];
  return element("span", { class: `badge ${tone}` }, label);
}

// Advice has its commands in backticks.
const withCode = (text) => text.split("`").map((piece, place) => (place % 2 ? element("code", {}, piece) : piece));

function clueTable(clues) {
  const headings = ["Key", "Found", "Means", "Ref", "Version", "When"];
  return element("div", { class: "scroller whole" }, element("table", {},
    element("tr", {}, ...headings.map((heading) => element("th", {}, heading))),
    ...clues.map((clue) => element("tr", {},
      element("td", { class: "key", title: clue.key }, clue.key), cell(clue.kind), cell(badge(clue.outcome)),
      cell(shortRef(clue.scope)), element("td", { class: "key", title: clue.version }, clue.version.slice(0, 12)),
      cell(age(clue.at))))));
}

// `miss` is the recorded lookup that is asked about, if there is one.
export async function explain(question, miss) {
  const answer = await call("explanation", question);
  const lookup = miss ?? answer.lastLookup;
  showDialog(answer.outcome === "hit" ? "This key would hit now" : "This key would miss now", [
    element("p", {}, badge(answer.outcome), " ", answer.summary),
    answer.advice ? element("p", { class: "quiet" }, ...withCode(answer.advice)) : "",
    facts({
      Key: answer.key,
      "Restore keys": answer.restoreKeys.join(", "),
      Repository: repositoryName(answer),
      "Also known in": answer.otherRepositories.map(repositoryName).join(", "),
      Refs: answer.scopes.join(", ") || "any",
      Version: answer.version ?? "any",
      "Looked up": lookup && element("span", {}, `${moment(lookup.at)} `, badge(lookup.outcome)),
      Then: lookup?.summary !== answer.summary && lookup?.summary,
      Run: lookup?.run,
      Workflow: lookup?.workflow,
      Client: lookup?.client,
    }),
    answer.clues.length > 0 ? clueTable(answer.clues) : "",
  ]);
}

function missItem(miss) {
  const { key, restoreKeys, scopes, version } = miss;
  return element("li", {},
    badge(miss.outcome),
    keyButton(`miss ${miss.at} ${key}`, key, () => explain({ key, restoreKeys, scopes, version, repository: miss.repoId }, miss)),
    element("p", {}, miss.summary),
    element("p", { class: "quiet" }, `${repositoryName(miss)} · `, miss.run ? `run ${miss.run} · ` : "", age(miss.at)));
}

// One more than a page shows whether there is a next.
function readPage() {
  const { reason, missRun, missRepoId, missTool } = valuesOf(byId("miss-search"));
  const filter = { outcome: reason, run: missRun, repository: missRepoId, tool: missTool };
  return call("lookups", { ...filter, offset: skipped, limit: PAGE_SIZE + 1 });
}

export const loadMisses = latestOnly(readPage, ({ items }) => {
  const shown = items.slice(0, PAGE_SIZE);
  redraw(byId("misses"), shown.map(missItem));
  byId("miss-count").textContent = shown.length > 0
    ? `${count(skipped + 1)} to ${count(skipped + shown.length)}.`
    : "None is on record.";
  byId("newer").disabled = skipped === 0;
  byId("older").disabled = items.length <= PAGE_SIZE;
});

export function turnMissPage(by) {
  skipped = Math.max(0, skipped + by * PAGE_SIZE);
  byId("misses").scrollTop = 0;
  return loadMisses();
}
