// Reads an environment as /proc shows it, and prints shell commands that export, under plain names,
// the variables whose names a shell cannot hold. preload.cjs gives them their own names back.
//
// Passing them to env(1) would be simpler, but inputs hold secrets and any user can see arguments.
'use strict';

const fs = require('fs');

const commands = fs.readFileSync(0, 'utf8').split('\0')
  .filter((variable) => variable.includes('=') && !/^[A-Za-z_]\w*=/.test(variable))
  .map((variable, index) => `export ACTIONS_CACHED_KEPT_${index}='${variable.replace(/'/g, "'\\''")}'`);
console.log(commands.join('\n'));
