// The management API. Its URL is relative, so the dashboard works below a proxy's path too.

const PATIENCE_MS = 60e3;
export const NO_ANSWER = "The server does not answer.";

export class WrongKey extends Error {}

export const session = {
  get key() {
    return sessionStorage.getItem("management-key");
  },
  set key(value) {
    if (value) sessionStorage.setItem("management-key", value);
    else sessionStorage.removeItem("management-key");
  },
};

// Empty parameters are left out.
export async function call(path, parameters = {}, method = "GET") {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) if (value) query.append(name, value);
  }
  // A header is bytes, and the server compares them with the key's UTF-8.
  const key = String.fromCharCode(...new TextEncoder().encode(session.key));
  const request = { method, headers: { "X-Api-Key": key }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const reply = await fetch(`management-api/${path}?${query}`, request)
    .catch((cause) => Promise.reject(new Error(NO_ANSWER, { cause })));
  if (reply.status === 401) throw new WrongKey("That is not the management key.");
  if (reply.ok) return reply.json();
  const refusal = await reply.json().catch(() => ({}));
  throw new Error(refusal.message ?? `The server answers with status ${reply.status}.`);
}

// Wraps a read so that a slow answer never replaces the one that was asked for after it.
export function latestOnly(read, show) {
  let latest = 0;
  return async () => {
    const turn = ++latest;
    const answer = await read();
    if (turn === latest) show(answer);
  };
}
