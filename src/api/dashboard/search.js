// The forms that choose what is shown. Their values are kept in the address, to be reloaded or shared.
import { repositoryName } from "./page.js";

const TYPING_MS = 150;

const fields = () => [...document.querySelectorAll("form.search [name]")];
const usualValue = (field) => [...(field.options ?? [])].find((option) => option.defaultSelected)?.value ?? "";

// Pasted text often comes with a space.
export const valuesOf = (form) =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));

function writeAddress() {
  const changed = fields().filter((field) => field.value !== usualValue(field));
  const values = new URLSearchParams(changed.map((field) => [field.name, field.value]));
  history.replaceState(null, "", values.size > 0 ? `#${values}` : location.pathname);
}

export function readAddress() {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const field of fields()) {
    const value = values.get(field.name) ?? usualValue(field);
    field.value = value;
    if (field.value === value) continue;
    if (field.matches(".repositories")) field.append(new Option(value, value, false, true));
    else field.value = usualValue(field);
  }
}

export function onSearch(form, action) {
  let timer;
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      writeAddress();
      action();
    }, TYPING_MS);
  };
}

// The chosen one stays even if it is no longer listed, or the search would silently widen.
export function offerRepositories(repositories) {
  for (const select of document.querySelectorAll("select.repositories")) {
    const { value: chosen, text } = select.selectedOptions[0];
    const names = new Map([[chosen, text], ...repositories.map((item) => [item.repoId, repositoryName(item)])]);
    names.delete("");
    const offered = [["", "All repositories"], ...[...names].sort((one, other) => one[1].localeCompare(other[1]))];
    // Replacing the options would disturb a list that is open.
    if (String(offered) === String([...select.options].map((option) => [option.value, option.text]))) continue;
    select.replaceChildren(...offered.map(([id, name]) => new Option(name, id)));
    select.value = chosen;
  }
}
