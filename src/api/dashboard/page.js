// Building the page. Keys and names are users' text, so nothing is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

// Children are nodes or text. A `tone` is a colour, and `on…` is a listener.
export function fill(node, { tone, ...attributes }, ...children) {
  if (tone) node.style.setProperty("--tone", tone);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const element = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, ...children);

export const seriesColour = (index) => `var(--series-${Math.min(index, 5)})`;
export const swatch = (tone) => element("span", { class: "swatch", tone });
export const cell = (...children) => element("td", {}, ...children);
export const numberCell = (text) => element("td", { class: "number" }, text);
export const nameCell = (...children) => element("td", { class: "name" }, ...children);
export const keyButton = (identity, key, onclick) =>
  element("button", { "data-identity": identity, class: "link key", title: key, onclick }, key);

// Returns a function that gives the focus back. An element with a `data-identity` may be replaced meanwhile.
function rememberFocus() {
  const { identity } = document.activeElement.dataset;
  return () => identity && document.querySelector(`[data-identity="${CSS.escape(identity)}"]`)?.focus({ preventScroll: true });
}

export function redraw(parent, children) {
  const restoreFocus = rememberFocus();
  parent.replaceChildren(...children);
  restoreFocus();
}

// Leaves out the facts that have no value.
export const facts = (pairs) =>
  element("dl", {}, ...Object.entries(pairs).flatMap(([name, value]) =>
    value ? [element("dt", {}, name), element("dd", {}, value)] : []));

// Resolves to true if the dialog asked, and was agreed to.
export async function showDialog(title, body, { asks = false } = {}) {
  const dialog = document.querySelector("dialog");
  byId("dialog-title").textContent = title;
  byId("dialog-body").replaceChildren(...body);
  byId("dismiss").textContent = asks ? "Cancel" : "Close";
  byId("agree").hidden = !asks;
  dialog.returnValue = "";
  const restoreFocus = rememberFocus();
  dialog.showModal();
  byId("dialog-body").scrollTop = 0;
  await new Promise((resolve) => (dialog.onclose = resolve));
  if (document.activeElement === document.body || dialog.contains(document.activeElement)) restoreFocus();
  return dialog.returnValue === "agreed";
}

export const count = (number) => number.toLocaleString("en");
export const entryCount = (number) => `${count(number)} ${number === 1 ? "entry" : "entries"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const shortRef = (ref) => ref.replace(/^refs\/(heads\/)?/, "");
export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// GitHub's ids are numbers, and other issuers' have a prefix. An own token may give any other name.
export function repositoryName({ repoId, repository }) {
  if (!repoId || /^\d+$/.test(repoId)) return repository ?? repoId;
  return repoId.includes(":") ? repoId : `${repoId} (own token)`;
}

export const hitShare = ({ hits, misses }) => hits / (hits + misses);

// Rounding must not make it look as if every lookup hit, or none.
export function hitRate(share) {
  if (Number.isNaN(share)) return "–";
  const tenths = Math.round(share * 1000);
  return `${(share > 0 && share < 1 ? Math.max(1, Math.min(tenths, 999)) : tenths) / 10}%`;
}

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.95; unit++) bytes /= 1024;
  return `${Number(bytes.toFixed(1))} ${units[unit]}`;
}

export function age(time) {
  if (!time) return "never";
  const units = { day: 86400e3, hour: 3600e3, minute: 60e3, second: 1e3 };
  const counts = Object.entries(units).map(([name, ms]) => [name, Math.floor((Date.now() - time) / ms)]);
  const [name, amount] = counts.find((pair) => pair[1] >= 2) ?? [];
  return element("time", { title: moment(time) }, name ? `${amount} ${name}s ago` : "just now");
}
