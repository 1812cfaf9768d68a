// The runner's .env file. The runner reads it as literal NAME=value lines, quotes and spaces
// included, and the last line for a name wins. So our settings go in a marked block at the end, and
// no line of the owner's is ever changed.
//
// A text here has one character for each byte, so that any encoding survives, and is null if there
// is no file. The line break before our block is ours too. It is there whenever the file was, which
// is how a missing file, an empty one and one with no final line break each come back as they were.
'use strict';

const fs = require('fs');
const files = require('./files.cjs');

const FILE = '.env';
const BEGIN = '# Added by actions-cached connect-runner; its --undo takes this block out.';
const END = '# End of the actions-cached block.';

function read() {
  const text = fs.existsSync(FILE) ? fs.readFileSync(FILE, 'latin1') : null;
  if (text?.includes('\0')) throw new Error('.env holds NUL bytes, as UTF-16 does: save it as UTF-8');
  return text;
}

// Keeps the file's mode, and writes through a link.
function write(text) {
  if (text === null) return files.remove(FILE);
  const exists = fs.existsSync(FILE);
  const mode = exists ? fs.statSync(FILE).mode & 0o777 : 0o644;
  files.write(exists ? fs.realpathSync(FILE) : FILE, Buffer.from(text, 'latin1'), mode);
}

// The value that the runner would take, or ''.
function valueIn(text, name) {
  const lines = Buffer.from(text ?? '', 'latin1').toString().replace(/^\uFEFF/, '').split(/[\r\n]/);
  return lines.filter((line) => line.startsWith(`${name}=`)).pop()?.slice(name.length + 1) ?? '';
}

function withoutBlock(text) {
  const begin = text?.indexOf(BEGIN) ?? -1;
  if (begin < 0) return text;
  const end = text.indexOf(END, begin);
  if (end < 0) throw new Error(`our block in .env has lost its last line: put "${END}" back`);

  // An editor may since have changed every line break, so the block's own says which kind is ours.
  const [lineBreak] = /\r\n?|\n|$/.exec(text.slice(begin));
  const before = text.slice(0, begin);
  const after = text.slice(end).replace(/^.*(\r\n?|\n)?/, '');
  if (!before && !after) return null;
  const trimmed = before.endsWith(lineBreak) ? before.slice(0, -lineBreak.length) : before;
  const wouldJoinLines = after && /[^\r\n]$/.test(trimmed);
  return withoutBlock((wouldJoinLines ? before : trimmed) + after);
}

// Settings that have no value are left out.
function withBlock(text, settings) {
  const lines = Object.entries(settings).filter(([, value]) => value).map((pair) => pair.join('='));
  const block = Buffer.from([BEGIN, ...lines, END, ''].join('\n')).toString('latin1');
  return text === null ? block : `${text}\n${block}`;
}

module.exports = { read, write, valueIn, withoutBlock, withBlock };
