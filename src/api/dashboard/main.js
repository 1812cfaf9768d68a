// Signing in, the storage card, and keeping the page fresh.
import { call, latestOnly, NO_ANSWER, session, WrongKey } from "./api.js";
import { chosenPeriod, drawCharts, loadActivity } from "./charts.js";
import { deleteMatching, loadEntries, turnEntryPage } from "./entries.js";
import { showHealth, showSilence } from "./health.js";
import { explain, loadMisses, OUTCOMES, turnMissPage } from "./misses.js";
import {
  age, byId, cell, count, element, entryCount, hitRate, hitShare, nameCell, numberCell, percent, repositoryName,
  seriesColour, size, swatch,
} from "./page.js";
import { offerRepositories, onSearch, readAddress, valuesOf } from "./search.js";

const REFRESH_MS = 10e3;
const SILENCE_MS = 5e3;
const ALL_REPOSITORIES = 1000;
const BUILD_TOOLS = ["turbo", "nx", "gradle", "bazel", "ccache", "http"];

// A key that is limited to some repositories may not ask about the whole server.
const isLimited = () => document.body.dataset.access === "limited";

let usage;
let rules;

function repositoryBudgets() {
  const setting = usage.repositoryBudgetBytes && `at most ${size(usage.repositoryBudgetBytes)} a repository`;
  if (!rules?.budgets) return setting;
  return setting ? `${setting}, unless a rule gives it another budget` : "repositories have budgets by rule";
}

function showStorage(repositories) {
  const whole = Math.max(usage.budgetBytes ?? 0, usage.sizeBytes, 1);
  byId("stored").textContent = size(usage.sizeBytes);
  byId("budget").textContent = usage.budgetBytes
    ? `${percent(usage.sizeBytes / usage.budgetBytes)} of the Storage Budget of ${size(usage.budgetBytes)}`
    : isLimited() ? "in these repositories" : "with no Storage Budget";
  byId("volume").textContent = [
    entryCount(usage.entries),
    usage.uploads && `${count(usage.uploads)} uploading`,
    usage.deadBytes && `${size(usage.deadBytes)} dead`,
    repositoryBudgets(),
    usage.capacityBytes && `${size(usage.freeBytes)} free on the volume`,
  ].filter(Boolean).join(" · ");

  byId("budget-bar").replaceChildren(...repositories.filter(({ sizeBytes }) => sizeBytes > 0).map((repository, place) => {
    const part = element("span", { tone: seriesColour(place), title: repositoryName(repository) });
    part.style.width = `${(100 * repository.sizeBytes) / whole}%`;
    return part;
  }));
  byId("repositories").replaceChildren(...repositories.map((repository, place) => element("tr", {},
    nameCell(swatch(seriesColour(place)), repositoryName(repository)),
    numberCell(size(repository.sizeBytes)), numberCell(count(repository.entries)),
    numberCell(hitRate(hitShare(repository.activity))),
    numberCell(size(repository.activity.downloadedBytes)), numberCell(size(repository.activity.uploadedBytes)),
    cell(age(repository.seenAt)))));
}

function showTools(tools) {
  byId("build-tools").hidden = tools.length === 0;
  byId("tools").replaceChildren(...tools.map((row) => element("tr", {},
    cell(row.tool), numberCell(hitRate(hitShare(row))),
    ...[row.hits, row.misses, row.saves, row.notKept].map(count).map(numberCell),
    ...[row.downloadedBytes, row.uploadedBytes].map(size).map(numberCell))));
}

const loadRepositories = latestOnly(
  () => call("repositories", { limit: ALL_REPOSITORIES, hours: chosenPeriod().hours }),
  ({ items }) => {
    showStorage(items);
    offerRepositories(items);
  },
);

// The dashboard may be on MANAGEMENT_PORT, which runners do not use.
function serverUrl(status) {
  const url = new URL(location.origin);
  if (status.managementPort === Number(url.port)) url.port = status.port;
  return status.baseUrl ?? url.origin;
}

function showSignedIn(isSignedIn) {
  document.querySelector("main").hidden = byId("sign-out").hidden = !isSignedIn;
  byId("sign-in").hidden = isSignedIn;
  if (isSignedIn) return;
  session.key = null;
  byId("dependencies").replaceChildren();
  byId("key").focus();
}

function showFailure(message) {
  byId("failure").textContent = message;
  byId("failure").hidden = !message;
}

// A frozen server fails no call, so the lights go out while the answer is still awaited.
async function readStatus() {
  const timer = setTimeout(() => {
    showSilence();
    showFailure(NO_ANSWER);
  }, SILENCE_MS);
  try {
    return await call("status");
  } catch (failure) {
    showSilence();
    throw failure;
  } finally {
    clearTimeout(timer);
  }
}

async function refresh() {
  const status = await readStatus();
  // The status lists only the latest few.
  const refused = status.refusedRepositories.length > 0
    ? (await call("repositories", { refused: true, limit: ALL_REPOSITORIES })).items
    : [];
  if (!session.key) return;
  document.body.dataset.access = status.access ?? "full";
  showFailure("");
  showSignedIn(true);
  showHealth(status, refused);
  if (!status.usage) return;

  ({ usage, rules } = status);
  const isInUse = status.largestRepositories.length > 0 || isLimited();
  byId("welcome").hidden = isInUse;
  byId("in-use").hidden = !isInUse;
  if (isInUse) {
    showTools(status.tools);
    await Promise.all([loadPeriod(), loadMisses(), loadEntries()]);
  } else {
    byId("server-url").textContent = serverUrl(status);
    byId("loopback").hidden = !/^(127\.|::1$|localhost$)/i.test(status.host);
  }
}

const loadPeriod = () => Promise.all([loadRepositories(), isLimited() || loadActivity()]);
const refreshIfWatched = () => session.key && !document.hidden && refresh();

function onSubmit(id, action) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

// Every failure of every action ends here.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason instanceof WrongKey) showSignedIn(false);
  showFailure(event.reason.message);
});
addEventListener("stale", refreshIfWatched);
addEventListener("visibilitychange", refreshIfWatched);
addEventListener("hashchange", () => {
  readAddress();
  refreshIfWatched();
});
new ResizeObserver(drawCharts).observe(document.querySelector("header"));

onSubmit("sign-in", () => {
  session.key = byId("key").value.trim();
  byId("key").value = "";
  refresh();
});
onSubmit("explain", () => {
  const { missTool } = valuesOf(byId("miss-search"));
  explain({ key: byId("explained-key").value.trim(), tool: BUILD_TOOLS.includes(missTool) && missTool });
});
byId("sign-out").onclick = () => {
  session.key = null;
  location.reload();
};
byId("reason").append(...Object.entries(OUTCOMES).slice(1).map(([outcome, [label]]) => new Option(label, outcome)));
for (const select of document.querySelectorAll("select.tools")) select.append(...BUILD_TOOLS.map((tool) => new Option(tool)));
byId("newer").onclick = () => turnMissPage(-1);
byId("older").onclick = () => turnMissPage(1);
byId("previous").onclick = () => turnEntryPage(-1);
byId("next").onclick = () => turnEntryPage(1);
byId("delete-matching").onclick = deleteMatching;
onSearch(byId("period").form, loadPeriod);
onSearch(byId("miss-search"), () => turnMissPage(-Infinity));
onSearch(byId("search"), () => turnEntryPage(-Infinity));

readAddress();
setInterval(refreshIfWatched, REFRESH_MS);
if (session.key) refresh();
else showSignedIn(false);
