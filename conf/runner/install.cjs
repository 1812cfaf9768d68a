// Connects or restores the runner in the working directory: `install.cjs connect|undo URL TOOLS`.
//
// It uses what the runner's self-update leaves alone: the .env file, and a folder of ours. Jobs fail
// if .env names a missing file, so connecting writes .env after the files, and undoing before.
'use strict';

const { spawnSync } = require('child_process');
const { createHash } = require('crypto');
const fs = require('fs');
const path = require('path');
const buildTools = require('./build-tools.cjs');
const envFile = require('./env-file.cjs');
const files = require('./files.cjs');
const launchers = require('./launchers.cjs');

const RUNNER = process.cwd();
const OURS = path.join(RUNNER, 'actions-cached');
const STARTED_HOOK = 'ACTIONS_RUNNER_HOOK_JOB_STARTED';
const COMPLETED_HOOK = 'ACTIONS_RUNNER_HOOK_JOB_COMPLETED';
const OBSOLETE_FILES = ['patch-actions.cjs'];
const ZSTD_COMMANDS = {
  'apt-get': 'sudo apt-get install zstd',
  dnf: 'sudo dnf install zstd',
  yum: 'sudo yum install zstd',
  zypper: 'sudo zypper install zstd',
  pacman: 'sudo pacman -S zstd',
  brew: 'brew install zstd',
};

class UsageError extends Error {}

const warn = (message) => console.error(`Warning: ${message}`);
const isInstalled = (program) => !spawnSync(program, ['--version'], { stdio: 'ignore' }).error;

// Clients append their paths with no separator, so the result ends in a slash.
function checkedUrl(text) {
  if (!/^https?:\/\/[^\s/?#@][^\s?#@]*$/i.test(text.trim()))
    throw new UsageError('the URL must be like http://cache.example.com:3000, with no user or query');
  const url = new URL(text);
  if (url.pathname !== '/') warn(`v2 clients drop the path ${url.pathname}, so it suits v1 only.`);
  if (/^(localhost$|127\.|\[::1\])/.test(url.hostname))
    warn(`jobs in a container cannot reach ${url.hostname}. Give --url if you have such jobs.`);
  return url.href.replace(/\/*$/, '/');
}

// With no list, the tools stay as they are.
function checkedTools(list) {
  const chosen = list || envFile.valueIn(envFile.read(), 'ACTIONS_CACHED_TOOLS');
  const names = buildTools.namesIn(chosen);
  try {
    names.forEach(buildTools.check);
  } catch (error) {
    throw new UsageError(error.message);
  }
  return chosen && (names.join(',') || 'none');
}

// The runner puts a hook's path on a command line without quoting it. If ours would not survive
// that, this is the place for a link to it: in the nearest folder above whose path does.
function linkForHook() {
  const plain = /^(.*?\/)[^/]*[\s"'\\]/.exec(RUNNER)?.[1];
  const digest = createHash('sha256').update(RUNNER).digest('hex').slice(0, 12);
  return plain && `${plain}.actions-cached-${digest}`;
}

function writeOurFiles(link) {
  files.copyInto(OURS, fs.readdirSync(__dirname));
  if (!link) return;
  try {
    files.link(link, OURS);
  } catch (error) {
    throw new Error(`a hook's path can have no spaces or quotes, and ${link} cannot be made to ` +
      `stand in for it (${error.code}): rename the runner's folder`);
  }
}

function removeOurFiles() {
  const link = linkForHook();
  if (link) files.remove(link);
  files.removeFrom(OURS, [...fs.readdirSync(__dirname), ...OBSOLETE_FILES]);
}

function settingsFor(ownersText, { url, tools, link, needsPreload }) {
  const preload = `--require ${JSON.stringify(path.join(OURS, 'preload.cjs'))}`;
  return {
    ACTIONS_CACHED_URL: url,
    ACTIONS_CACHED_TOOLS: tools,
    [STARTED_HOOK]: path.join(link ?? OURS, 'job-started.sh'),
    [COMPLETED_HOOK]: path.join(link ?? OURS, 'job-completed.sh'),
    ACTIONS_CACHED_NEXT_HOOK: envFile.valueIn(ownersText, STARTED_HOOK),
    ACTIONS_CACHED_NEXT_COMPLETED_HOOK: envFile.valueIn(ownersText, COMPLETED_HOOK),
    NODE_OPTIONS: needsPreload && `${preload} ${envFile.valueIn(ownersText, 'NODE_OPTIONS')}`.trim(),
  };
}

function adviseOnZstd() {
  if (isInstalled('zstd')) return;
  const manager = Object.keys(ZSTD_COMMANDS).find(isInstalled) ?? 'brew';
  warn('this runner has no zstd, so caches will use gzip, which is several times slower. ' +
    `Install it: ${ZSTD_COMMANDS[manager]}`);
}

function connect(givenUrl, givenTools) {
  if (/[\r\n]/.test(RUNNER)) throw new Error('.env cannot name a path that has a line break in it');
  const url = checkedUrl(givenUrl);
  const tools = checkedTools(givenTools);
  const ownersText = envFile.withoutBlock(envFile.read());
  const link = linkForHook();
  const wasConnected = fs.existsSync(OURS);
  let obstacle;
  try {
    writeOurFiles(link);
    obstacle = launchers.put(RUNNER);
    const settings = settingsFor(ownersText, { url, tools, link, needsPreload: Boolean(obstacle) });
    envFile.write(envFile.withBlock(ownersText, settings));
  } catch (error) {
    if (!wasConnected) {
      removeOurFiles();
      launchers.remove(RUNNER);
    }
    throw error;
  }
  for (const name of OBSOLETE_FILES) files.remove(path.join(OURS, name));

  if (obstacle)
    warn(`no launcher can be put in externals (${obstacle}), so NODE_OPTIONS names a preload. ` +
      "Jobs in a container, or with NODE_OPTIONS of their own, will use GitHub's cache.");
  adviseOnZstd();
  console.log(files.anyChanged()
    ? `Connected to ${url}. Restart the runner, which reads .env only when it starts.`
    : 'Nothing changed: the runner is already connected.');
}

function undo() {
  const ownersText = envFile.withoutBlock(envFile.read());
  const [named] = /actions-cached\/(preload\.cjs|job-\w+\.sh)/.exec(ownersText ?? '') ?? [];
  if (named) throw new Error(`a line of .env outside our block names ${named}: take it out first`);
  envFile.write(ownersText);
  removeOurFiles();
  const obstacle = launchers.remove(RUNNER);
  if (obstacle) warn(`a launcher stays in externals, where it now redirects nothing (${obstacle}).`);
  console.log(files.anyChanged()
    ? 'Disconnected. Restart the runner now: until then it cannot start jobs.'
    : 'Nothing changed: the runner is not connected.');
}

try {
  const [action, url, tools] = process.argv.slice(2);
  if (action === 'undo') undo();
  else connect(url, tools);
} catch (error) {
  console.error(`actions-cached: ${error.message}`);
  process.exitCode = error instanceof UsageError ? 2 : 1;
}
