// The lights and the notices: whether the server is well, and what wants an operator's attention.
import { age, byId, count, element, redraw, repositoryName, swatch } from "./page.js";

const DEPENDENCIES = { database: "Database", store: "Store", valkey: "Valkey" };

const notice = (tone, ...children) => element("p", { class: `notice ${tone}` }, ...children);
const code = (text) => element("code", {}, text);
const light = (isUp, text, title = "") => element("li", { title }, swatch(isUp ? "var(--good)" : "var(--bad)"), text);

function gzipNotice(savers) {
  const names = savers.map((saver) => `${repositoryName(saver)} on ${saver.runner}`).join(", ");
  return notice("warning", `Saved with gzip in the last day: ${names}. Install `, code("zstd"),
    " on these runners, or in their jobs' containers: it is much faster.");
}

const refusal = (refused) => [
  element("strong", {}, repositoryName(refused)), " was refused ", age(refused.seenAt),
  ". To admit it, add ", code(refused.allowWith), " to ", code("ALLOWED_REPOSITORIES"), ".",
];

function refusalNotice(repositories) {
  if (repositories.length === 1) return notice("warning", ...refusal(repositories[0]));
  const details = element("details", { id: "refusals", class: "notice warning" },
    element("summary", { "data-identity": "refusals" }, `${count(repositories.length)} repositories were refused`),
    ...repositories.map((refused) => element("p", {}, ...refusal(refused))));
  details.open = byId("refusals")?.open;
  return details;
}

export function showHealth(status, refusedRepositories) {
  const dependencies = Object.entries(DEPENDENCIES)
    .filter(([member]) => status.dependencies[member])
    .map(([member, label]) => ({ label, ...status.dependencies[member] }));
  // Nearly every task fails with the database, and the store's check only repeats the store's problem.
  const failingTasks = status.jobs.filter(({ problem }) =>
    problem && status.usage && problem !== status.dependencies.store.problem);

  byId("version").textContent = status.version;
  byId("dependencies").replaceChildren(...dependencies.map(({ label, driver, up }) =>
    light(up, `${label} ${up ? "up" : "down"}`, driver)));
  redraw(byId("notices"), [
    ...dependencies.filter(({ up }) => !up).map(({ label, problem }) =>
      notice("bad", `${label} is down`, problem ? `: ${problem}` : ".")),
    ...failingTasks.map((task) => notice("bad", "The task ", code(task.name), ` is failing: ${task.problem}`)),
    status.rules?.problem && notice("bad", `The rules file has a mistake, so the old rules still hold: ${status.rules.problem}`),
    ...status.unresolvedNames.map(({ entry, problem }) => notice("warning", code(entry), ` cannot be resolved: ${problem}`)),
    refusedRepositories.length > 0 && refusalNotice(refusedRepositories),
    status.gzipSavers.length > 0 && gzipNotice(status.gzipSavers),
    !status.recordsLookups && notice("warning", code("RECORD_LOOKUPS"), " is off, so no new misses are listed."),
  ].filter(Boolean));
}

export function showSilence() {
  byId("dependencies").replaceChildren(light(false, "Server does not answer"));
}
