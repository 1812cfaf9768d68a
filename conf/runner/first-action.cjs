// Runs once for each job, just before its first node action: see job.cjs. preload.cjs starts it, with
// that action's environment, and goes on whatever becomes of it.
'use strict';

const fs = require('fs');
const buildTools = require('./build-tools.cjs');
const job = require('./job.cjs');

const { env } = process;

// Only one action can rename the note. It becomes the file for the report's token, so that this
// stays the runner's own to read even if a container's root writes it.
function takeNote() {
  fs.renameSync(job.tempFile('note'), job.tempFile('report'));
  const runnersTools = fs.readFileSync(job.tempFile('report'), 'utf8');
  fs.truncateSync(job.tempFile('report'));
  return env.ACTIONS_CACHED_TOOLS ?? runnersTools;
}

async function tradeToken(url) {
  const label = env.GITHUB_REPOSITORY ? `?repository=${encodeURIComponent(env.GITHUB_REPOSITORY)}` : '';
  const request = { method: 'POST', token: env.ACTIONS_RUNTIME_TOKEN };
  const { token, reportToken } = JSON.parse(await job.ask(`${url}job/token${label}`, request));
  fs.writeFileSync(job.tempFile('report'), reportToken);
  return token;
}

function turnOn(names, url, token) {
  console.log(`::add-mask::${token}`);
  const turnedOn = names.filter((name) => {
    try {
      const variables = Object.entries(buildTools.setUp(name, url, token));
      fs.appendFileSync(env.GITHUB_ENV, variables.map((pair) => `${pair.join('=')}\n`).join(''));
      return variables.length > 0;
    } catch (error) {
      job.warn(`${name} will not use the cache server: ${error.message}`);
      return false;
    }
  });
  if (turnedOn.length > 0) console.log(`Later steps have the remote cache for ${turnedOn.join(', ')}.`);
}

async function main() {
  const url = env.ACTIONS_CACHED_JOB_URL;
  const names = buildTools.namesIn(takeNote());
  try {
    const token = await tradeToken(url);
    if (names.length > 0) turnOn(names, url, token);
  } catch (error) {
    // No warning, since an operator may well mean to leave some repositories out.
    if (error.status === 403) console.log(`${url} does not admit this repository, and keeps none of its caches.`);
    if (names.length > 0) job.warn(`Build tools will not use ${url}, which gave no token (${error.message})`);
  }
}

// Another action has taken the note, or this user may not.
main().catch(() => {});
