// What the hooks share with a job's first action.
//
// Hooks get no job token, and it must never be kept, since it can mint cloud identities. So the
// job-started hook leaves a note, and the first action to find it trades the token for weaker ones
// (first-action.cjs). One of them, which can only read the job's report, waits for the last hook.
// These files are in RUNNER_TEMP, which job containers mount and the runner empties after each job.
'use strict';

const path = require('path');

const TIMEOUT_MS = 3000;
const LAST_WORDS_MS = 100;
const { env } = process;

const tempFile = (name) => path.join(env.RUNNER_TEMP, `actions-cached.${name}`);

function serverUrl() {
  if (!env.ACTIONS_CACHED_URL?.trim()) throw new Error('ACTIONS_CACHED_URL is not set');
  return env.ACTIONS_CACHED_URL.trim().replace(/\/*$/, '/');
}

// Node goes on connecting for 10 seconds after a fetch is aborted, and the job would wait for that.
function giveUp(error) {
  setTimeout(process.exit, LAST_WORDS_MS).unref();
  throw new Error(error.cause?.message ?? error.name);
}

// Returns the reply's text. A token goes to this URL only, so no redirect is followed with one.
async function ask(url, { method, token } = {}) {
  const options = token && { headers: { Authorization: `Bearer ${token}` }, redirect: 'error' };
  const reply = await fetch(url, { method, signal: AbortSignal.timeout(TIMEOUT_MS), ...options }).catch(giveUp);
  const text = await reply.text();
  if (!reply.ok) throw Object.assign(new Error(`status ${reply.status}`), { status: reply.status });
  return text;
}

// Makes any text safe to print within a line. The runner takes :: at a line's start for a command,
// and ##[ anywhere in it, even with invisible characters in between.
function asText(text) {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]|#(?![\w ])/gu, (odd) => `\\u{${odd.codePointAt(0).toString(16)}}`);
}

const warn = (message) => console.log(`::warning title=actions-cached::${asText(message)}`);

module.exports = { TIMEOUT_MS, tempFile, serverUrl, ask, asText, warn };
