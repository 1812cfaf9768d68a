// Puts a few lines of the job's report in its log and its summary. job-completed.sh runs it; on
// Windows it is the hook itself. It is an ES module or not as job-started.js is, and never fails.
'use strict';

const MISSES_SHOWN = 5;
const KEY_CHARACTERS_SHOWN = 200;

function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

function countText(count, one, many, bytes) {
  return `${count} ${count === 1 ? one : many}${bytes ? ` (${sizeText(bytes)})` : ''}`;
}

// Other tools miss a new hash for each thing that has changed, which is no news.
function missesToShow({ tool, firstMisses }) {
  if (tool === 'actions') return firstMisses.slice(0, MISSES_SHOWN);
  return firstMisses.filter((miss) => miss.outcome !== 'never_saved').slice(0, 1);
}

// Each line starts with words of ours, so that no key can start a command or end a code block.
function linesFor(totals) {
  const misses = missesToShow(totals);
  const counts = [
    countText(totals.hits, 'hit', 'hits', totals.hitBytes),
    countText(totals.misses, 'miss', 'misses'),
    countText(totals.saves, 'save', 'saves', totals.savedBytes),
  ];
  const shorten = (key) => (key.length > KEY_CHARACTERS_SHOWN ? `${key.slice(0, KEY_CHARACTERS_SHOWN)}...` : key);
  return [
    `Cache (${totals.tool}): ${counts.join(', ')}`,
    ...misses.map((miss) => `  Missed "${shorten(miss.key)}". ${miss.summary}`),
    ...new Set(misses.filter((miss) => miss.advice).map((miss) => `  Advice: ${miss.advice}`)),
  ];
}

async function main() {
  const fs = await import('fs');
  const job = (await import('./job.cjs')).default;
  const file = job.tempFile('report');
  const token = fs.lstatSync(file, { throwIfNoEntry: false })?.isFile() && fs.readFileSync(file, 'utf8');
  if (!token) return;

  const report = JSON.parse(await job.ask(`${job.serverUrl()}job/report`, { token }));
  const text = report.tools.flatMap(linesFor).map(job.asText).join('\n');
  if (!text) return;
  console.log(text);
  fs.appendFileSync(process.env.GITHUB_STEP_SUMMARY, `\`\`\`text\n${text}\n\`\`\`\n`);
}

main().catch((error) => console.log(`The cache server's report is missing: ${error.message.replace(/[^\w .:/]/g, ' ')}`));
