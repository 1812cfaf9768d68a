// Points an action's cache calls at the server. The runner sets its own URLs just before each
// action starts, so they can only be replaced after that.
//
// launcher.sh loads this file. Where there is no launcher, NODE_OPTIONS loads it into every node
// program of a job, so it prints nothing and needs nothing in those that are not actions.
'use strict';

// These only move artifacts, and so should not depend on the cache server.
const ARTIFACT_ACTION =
  /[\\/]_actions[\\/]actions[\\/](upload-artifact|download-artifact|deploy-pages)[\\/]/i;
const OUR_OPTION = /--require[ =]("[^"]*|[^"\s]*)actions-cached[\\/]+preload\.cjs"? */;
const { env } = process;

// See keep-variables.cjs.
function restoreKeptVariables() {
  for (const carrier of Object.keys(env).filter((name) => name.startsWith('ACTIONS_CACHED_KEPT_'))) {
    const [, name, value] = /^(.*?)=(.*)$/s.exec(env[carrier]);
    env[name] = value;
    delete env[carrier];
  }
}

// Child processes inherit the URLs, and may be unable to load this file.
function hideFromChildren() {
  process.execArgv = process.execArgv.filter((option) => !option.endsWith('actions-cached/preload.cjs'));
  if (!OUR_OPTION.test(env.NODE_OPTIONS ?? '')) return;
  env.NODE_OPTIONS = env.NODE_OPTIONS.replace(OUR_OPTION, '');
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
}

// See job.cjs. A preload cannot wait for a reply, but it can wait for a process.
function prepareJobOnce() {
  try {
    const job = require('./job.cjs');
    if (!require('fs').existsSync(job.tempFile('note'))) return;
    require('child_process').spawnSync(process.execPath, [require.resolve('./first-action.cjs')], {
      env: { ...env, NODE_OPTIONS: '' },
      stdio: ['ignore', 'inherit', 'ignore'],
      timeout: 2 * job.TIMEOUT_MS,
    });
  } catch {
    // The action matters more than a report does.
  }
}

function redirect(url) {
  if (ARTIFACT_ACTION.test(process.argv[1])) return;
  env.ACTIONS_CACHE_URL = url;
  env.ACTIONS_RESULTS_URL = url;
}

restoreKeptVariables();
hideFromChildren();
// The job-started hook sets the URL if the server answers it, and only actions have the token.
if (env.ACTIONS_CACHED_JOB_URL && env.ACTIONS_RUNTIME_TOKEN) {
  prepareJobOnce();
  redirect(env.ACTIONS_CACHED_JOB_URL);
}
