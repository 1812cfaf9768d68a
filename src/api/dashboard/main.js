// Signing in, the server's state, and keeping the page fresh.
import { call, session, WrongKey } from "./api.js";
import { drawCharts, loadActivity } from "./charts.js";
import { deleteMatching, loadEntries, turnPage } from "./entries.js";
import { explain, loadMisses, OUTCOMES } from "./misses.js";
import {
  age, byId, cell, count, element, entryCount, numberCell, percent, repositoryName, seriesColour, size, swatch,
} from "./page.js";

const REFRESH_MS = 10e3;
const DEPENDENCIES = { database: "Database", store: "Store", valkey: "Valkey" };

const notice = (tone, ...children) => element("p", { class: `notice ${tone}` }, ...children);
const code = (text) => element("code", {}, text);

function gzipNotice(savers) {
  const names = savers.map((saver) => `${repositoryName(saver)} on ${saver.runner}`).join(", ");
  return notice("warning", `Saved with gzip in the last day: ${names}. Install `, code("zstd"),
    " on these runners, or in their jobs' containers: it is much faster.");
}

function showHealth(status) {
  const dependencies = Object.entries(DEPENDENCIES)
    .filter(([member]) => status.dependencies[member])
    .map(([member, label]) => ({ label, ...status.dependencies[member] }));
  const failingJobs = status.usage ? status.jobs.filter((job) => job.problem) : [];

  byId("version").textContent = status.version;
  byId("dependencies").replaceChildren(...dependencies.map(({ label, driver, up }) =>
    element("li", { title: driver }, swatch(up ? "var(--good)" : "var(--bad)"), `${label} ${up ? "up" : "down"}`)));
  byId("notices").replaceChildren(
    ...dependencies.filter(({ up }) => !up).map(({ label, problem }) => notice("bad", `${label} is down: ${problem}`)),
    ...failingJobs.map((job) => notice("bad", "The job ", code(job.name), ` is failing: ${job.problem}`)),
    ...status.unresolvedNames.map(({ entry, problem }) => notice("warning", code(entry), ` cannot be resolved: ${problem}`)),
    ...status.refusedRepositories.map((refused) => notice("warning",
      element("strong", {}, repositoryName(refused)), " was refused ", age(refused.seenAt),
      ". To admit it, add ", code(refused.allowWith), " to ", code("ALLOWED_REPOSITORIES"), ".")),
    ...(status.gzipSavers.length > 0 ? [gzipNotice(status.gzipSavers)] : []),
    ...(status.recordsLookups ? [] : [notice("warning", code("RECORD_LOOKUPS"), " is off, so no new misses are listed.")]),
  );
}

function showStorage(usage, repositories) {
  const whole = Math.max(usage.budgetBytes ?? 0, usage.sizeBytes, 1);
  byId("stored").textContent = size(usage.sizeBytes);
  byId("budget").textContent = usage.budgetBytes
    ? `${percent(usage.sizeBytes / usage.budgetBytes)} of the Storage Budget of ${size(usage.budgetBytes)}`
    : "with no Storage Budget";
  byId("volume").textContent = [
    entryCount(usage.entries),
    usage.uploads && `${count(usage.uploads)} uploading`,
    usage.deadBytes && `${size(usage.deadBytes)} dead`,
    usage.repositoryBudgetBytes && `at most ${size(usage.repositoryBudgetBytes)} a repository`,
    usage.capacityBytes && `${size(usage.freeBytes)} free on the volume`,
  ].filter(Boolean).join(" · ");

  byId("budget-bar").replaceChildren(...repositories.filter(({ sizeBytes }) => sizeBytes > 0).map((repository, place) => {
    const part = element("span", { tone: seriesColour(place), title: repositoryName(repository) });
    part.style.width = `${(100 * repository.sizeBytes) / whole}%`;
    return part;
  }));
  byId("repositories").replaceChildren(...repositories.map((repository, place) => element("tr", {},
    cell(swatch(seriesColour(place)), repositoryName(repository)),
    numberCell(size(repository.sizeBytes)), numberCell(count(repository.entries)), cell(age(repository.seenAt)))));
}

// The chosen one stays even if it is no longer listed, or the search would silently widen.
function offerRepositories(repositories) {
  const select = byId("search").elements.repoId;
  const chosen = select.value ? select.selectedOptions[0] : null;
  const options = repositories.filter(({ repoId }) => repoId !== chosen?.value)
    .map((repository) => new Option(repositoryName(repository), repository.repoId));
  const sorted = [...options, ...(chosen ? [chosen] : [])].sort((one, other) => one.text.localeCompare(other.text));
  select.replaceChildren(new Option("All repositories", ""), ...sorted);
  select.value = chosen?.value ?? "";
}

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

// Unless it is asked for, a refresh leaves alone what has the keyboard's focus.
async function refresh({ isAskedFor }) {
  const mayChange = (selector) => isAskedFor || !document.activeElement.closest(`${selector}, dialog`);
  const status = await call("status");
  if (!session.key) return;
  byId("failure").hidden = true;
  showSignedIn(true);
  showHealth(status);
  if (!status.usage) return;

  const isInUse = status.largestRepositories.length > 0;
  byId("server-url").textContent = serverUrl(status);
  byId("loopback").hidden = !/^(127\.|::1$|localhost$)/i.test(status.host);
  byId("welcome").hidden = isInUse;
  byId("in-use").hidden = !isInUse;
  if (!isInUse) return;
  const [{ items: repositories }] = await Promise.all([
    call("repositories", { limit: 1000 }),
    mayChange(".charts") && loadActivity(),
    mayChange("#misses") && loadMisses(),
    mayChange("#entries") && loadEntries(),
  ]);
  showStorage(status.usage, repositories);
  if (mayChange("#search")) offerRepositories(repositories);
}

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
  byId("failure").textContent = event.reason.message;
  byId("failure").hidden = false;
});
addEventListener("stale", () => refresh({ isAskedFor: true }));
new ResizeObserver(drawCharts).observe(document.querySelector("header"));

onSubmit("sign-in", () => {
  session.key = byId("key").value.trim();
  byId("key").value = "";
  refresh({ isAskedFor: true });
});
onSubmit("explain", () => explain({ key: byId("explained-key").value.trim() }));
byId("sign-out").onclick = () => {
  session.key = null;
  location.reload();
};
byId("range").onchange = loadActivity;
byId("reason").onchange = loadMisses;
byId("reason").append(...Object.entries(OUTCOMES).slice(1).map(([outcome, [label]]) => new Option(label, outcome)));
byId("previous").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
byId("delete-matching").onclick = deleteMatching;

let typingTimer;
byId("search").oninput = () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => turnPage(-Infinity), 150);
};

setInterval(() => session.key && !document.hidden && refresh({ isAskedFor: false }), REFRESH_MS);
if (session.key) refresh({ isAskedFor: true });
else showSignedIn(false);
