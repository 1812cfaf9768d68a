// Puts launcher.sh in place of each externals/node*/bin/node, whose program becomes node.real.
//
// Runners may share externals, so a launcher holds no URL, and several runners may do this at once
// while others start actions.
'use strict';

const { execFileSync } = require('child_process');
const fs = require('fs');
const path = require('path');
const files = require('./files.cjs');

const SUPPORT_FILES = [
  'job.cjs', 'files.cjs', 'build-tools.cjs', 'first-action.cjs', 'preload.cjs', 'keep-variables.cjs',
];
const LAUNCHER_MAX_BYTES = 65536;

function isLauncher(file) {
  return fs.statSync(file).size < LAUNCHER_MAX_BYTES && fs.readFileSync(file).includes('node.real');
}

// The paths of the node programs in one of the runner's folders.
function nodesIn(externals) {
  return fs.readdirSync(externals)
    .filter((name) => name.startsWith('node'))
    .map((name) => path.join(externals, name, 'bin/node'))
    .filter((node) => fs.existsSync(node));
}

// Where there is no /proc, the launcher relies on sh to pass on every variable, as macOS's does.
function checkShell() {
  if (fs.existsSync('/proc/self/environ')) return;
  if (!execFileSync('/bin/sh', ['-c', '/usr/bin/env'], { env: { 'A-B': '1' } }).includes('A-B='))
    throw new Error("/bin/sh drops actions' inputs");
}

function putOne(node) {
  checkShell();
  files.copyInto(path.join(node, '../actions-cached'), SUPPORT_FILES);
  if (!isLauncher(node)) {
    files.withDraft(node, (draft) => {
      // The link is tested again, since another runner may just have put its launcher there.
      fs.linkSync(node, draft);
      if (!isLauncher(draft)) files.rename(draft, `${node}.real`);
    });
  }
  files.write(node, fs.readFileSync(path.join(__dirname, 'launcher.sh')), 0o755);
}

function removeOne(node) {
  if (isLauncher(node)) files.rename(`${node}.real`, node);
  files.remove(`${node}.real`);
  files.removeFrom(path.join(node, '../actions-cached'), SUPPORT_FILES);
}

// Returns why some node has no launcher, or undefined if all have one.
function put(runner) {
  let obstacle;
  for (const node of nodesIn(path.join(runner, 'externals'))) {
    try {
      putOne(node);
    } catch (error) {
      if (!isLauncher(node)) obstacle = error.code ?? error.message;
    }
  }
  return obstacle;
}

// Returns why some launcher stays, or undefined. Self-updates leave folders like externals.2.331.0.
function remove(runner) {
  let obstacle;
  const folders = fs.readdirSync(runner).filter((name) => /^externals[.\d]*$/.test(name));
  for (const node of folders.flatMap((name) => nodesIn(path.join(runner, name)))) {
    try {
      removeOne(node);
    } catch (error) {
      obstacle = error.code;
    }
  }
  return obstacle;
}

module.exports = { put, remove };
