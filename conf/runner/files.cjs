// Changes to files that a running job may be reading: each is one rename, and is made only if needed.
'use strict';

const { randomUUID } = require('crypto');
const fs = require('fs');
const path = require('path');

let changed = false;

const exists = (file) => Boolean(fs.lstatSync(file, { throwIfNoEntry: false }));

// Calls `use` with a free name beside `file`, and removes what it leaves there.
function withDraft(file, use) {
  const draft = `${file}.${randomUUID()}`;
  try {
    use(draft);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

function rename(from, to) {
  fs.renameSync(from, to);
  changed = true;
}

function write(file, bytes, mode) {
  const size = fs.statSync(file, { throwIfNoEntry: false })?.size;
  if (size === bytes.length && fs.readFileSync(file).equals(bytes)) return;
  withDraft(file, (draft) => {
    fs.writeFileSync(draft, bytes, { mode });
    fs.chmodSync(draft, mode);
    rename(draft, file);
  });
}

function link(file, target) {
  if (exists(file) && fs.readlinkSync(file) === target) return;
  fs.symlinkSync(target, file);
  changed = true;
}

function remove(file) {
  if (!exists(file)) return;
  fs.unlinkSync(file);
  changed = true;
}

// Copies files from beside this one, for any user to read.
function copyInto(folder, names) {
  if (fs.mkdirSync(folder, { recursive: true })) fs.chmodSync(folder, 0o755);
  for (const name of names) {
    const bytes = fs.readFileSync(path.join(__dirname, name));
    write(path.join(folder, name), bytes, name.endsWith('.sh') ? 0o755 : 0o644);
  }
}

// Whatever else the owner has put in the folder stays, and the folder with it.
function removeFrom(folder, names) {
  if (!fs.statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return;
  for (const name of names) remove(path.join(folder, name));
  if (fs.readdirSync(folder).length === 0) fs.rmdirSync(folder);
}

const anyChanged = () => changed;

module.exports = { withDraft, rename, write, link, remove, copyInto, removeFrom, anyChanged };
