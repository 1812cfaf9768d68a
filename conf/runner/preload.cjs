// Points an action's cache calls at the server in ACTIONS_CACHED_URL. The runner sets its own URLs
// just before each action starts, so only code inside the process can replace them.
//
// NODE_OPTIONS loads this file into every node program of a job, so it prints nothing, needs
// nothing, and does nothing in a process that has no job token.
'use strict';

// patch-actions.cjs copies this function's text: it may use nothing from outside itself.
function redirect(url) {
  // These only move artifacts, and so should not depend on the cache server.
  const artifactAction =
    /[\\/]_actions[\\/]actions[\\/](upload-artifact|download-artifact|deploy-pages)[\\/]/i;

  if (!url || !process.env.ACTIONS_RUNTIME_TOKEN || artifactAction.test(process.argv[1])) return;

  // Clients append their paths with no separator.
  const base = url.trim().replace(/\/*$/, '/');
  process.env.ACTIONS_CACHE_URL = base;
  process.env.ACTIONS_RESULTS_URL = base;
}

redirect(process.env.ACTIONS_CACHED_URL);

module.exports = redirect;
