// Writes the preload's redirect into the entry files of the actions that a job has downloaded.
// NODE_OPTIONS does not reach a job's container, and a workflow may replace it; these files go
// wherever the action goes. The runner downloads them afresh for every job.
//
// A cache is never worth a failed job: whatever goes wrong here becomes a warning on the job.
'use strict';

const fs = require('fs');
const path = require('path');
const vm = require('vm');
const redirect = require('./preload.cjs');

const MARK = '/* actions-cached */';
const HEALTH_TIMEOUT_MS = 3000;
const ENTRY_FILE = /^[ \t]+(?:pre|main|post):[ \t]*['"]?([^'"#\r\n]+\.[cm]?js)\b/gm;
// What must stay first in a file: a shebang, and a "use strict" with only comments before it.
const PROLOGUE =
  /^(?:#!.*\r?\n)?(?:(?:\s|\/\/.*\r?\n|\/\*(?:[^*]|\*(?!\/))*\*\/)*(['"])use strict\1)?/;

function warn(message) {
  console.log(`::warning title=actions-cached::${message.replace(/\s+/g, ' ')}`);
}

// Links are not followed: they may lead to an action cache that outlives the job.
function* manifests(folder) {
  for (const item of fs.readdirSync(folder, { withFileTypes: true })) {
    const name = path.join(folder, item.name);
    if (item.isDirectory() && item.name !== 'node_modules') yield* manifests(name);
    if (item.isFile() && /^action\.ya?ml$/.test(item.name)) yield name;
  }
}

function entryFiles(manifest) {
  return [...fs.readFileSync(manifest, 'utf8').matchAll(ENTRY_FILE)]
    .map((match) => path.join(path.dirname(manifest), match[1]))
    .filter((file) => fs.existsSync(file));
}

function hasModuleSyntax(source) {
  try {
    vm.compileFunction(source.replace(/^#!/, '//'));
    return false;
  } catch (error) {
    return /\b(import|export)\b/.test(error.message);
  }
}

// One line, so that stack traces keep their line numbers. A module's imports run before its
// statements, so there the redirect has to be an import too.
function redirectStatement(source, url) {
  const code = `(${redirect})(${JSON.stringify(url)})`;
  return hasModuleSyntax(source)
    ? `import "data:text/javascript;base64,${Buffer.from(code).toString('base64')}"`
    : `(0, eval)(${JSON.stringify(code)})`;
}

function patch(file, url) {
  const bytes = fs.readFileSync(file);
  if (bytes.includes(MARK)) return;

  const source = bytes.toString();
  const split = Buffer.byteLength(PROLOGUE.exec(source)[0]);
  const statement = Buffer.from(`;${MARK}${redirectStatement(source, url)};`);
  const draft = `${file}.actions-cached`;
  fs.writeFileSync(draft, Buffer.concat([bytes.subarray(0, split), statement, bytes.subarray(split)]));
  fs.chmodSync(draft, fs.statSync(file).mode);
  fs.renameSync(draft, file);
}

function patchActions(url) {
  const actions = path.join(process.env.RUNNER_TEMP, '..', '_actions');
  if (!fs.existsSync(actions)) return;

  for (const manifest of manifests(actions)) {
    try {
      entryFiles(manifest).forEach((file) => patch(file, url));
    } catch (error) {
      warn(`In a container, ${manifest} will use GitHub's cache: ${error.message}`);
    }
  }
}

async function reportServer(url) {
  try {
    const reply = await fetch(url.replace(/\/*$/, '/health'), {
      signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS),
    });
    await reply.arrayBuffer();
    if (!reply.ok) throw new Error(`status ${reply.status}`);
    console.log(`This job's caches go to ${url}`);
  } catch (error) {
    warn(`The cache server at ${url} does not answer: ${error.cause?.message || error.message}`);
  }
}

async function main() {
  const url = process.env.ACTIONS_CACHED_URL?.trim();
  if (!url) throw new Error('ACTIONS_CACHED_URL is not set');
  patchActions(url);
  await reportServer(url);
}

main().catch((error) => warn(`Caches may go to GitHub: ${error.message}`));
