// Decides where a job's caches go, and says so in its log. job-started.sh runs it; on Windows it is
// the hook itself. A cache is never worth a failed job, so whatever goes wrong becomes a warning.
//
// The runner wants the name .js, which a package.json above may make a module: hence import().
'use strict';

const { env } = process;

// A self-update brings new externals, so the launchers are put back for every job. Returns what the
// log must add about steps that are not reached, and throws if none would be.
async function connectActions() {
  const byPreload = ', except from containers and from steps that set NODE_OPTIONS';
  if (process.platform === 'win32') return byPreload;

  const [runner, nodeOptions] = process.argv.slice(2);
  const obstacle = (await import('./launchers.cjs')).default.put(runner);
  if (obstacle && nodeOptions.includes('actions-cached/preload.cjs')) return byPreload;
  if (obstacle) throw new Error(`no launcher can be put in externals (${obstacle})`);

  // These hooks take a job's externals from an image, and not from this runner.
  const usesStockImage = env.ACTIONS_RUNNER_CONTAINER_HOOKS?.includes('novolume') && !env.ACTIONS_RUNNER_IMAGE;
  return usesStockImage ? ', except from containers' : '';
}

async function main() {
  const fs = await import('fs');
  const job = (await import('./job.cjs')).default;
  const url = job.serverUrl();
  for (const name of ['note', 'report']) fs.rmSync(job.tempFile(name), { force: true });
  const exceptions = await connectActions();
  await job.ask(`${url}health`).catch((error) => {
    throw new Error(`the server at ${url} does not answer (${error.message})`);
  });
  // A job's container does not get the runner's variables, so the note names the tools.
  fs.writeFileSync(job.tempFile('note'), env.ACTIONS_CACHED_TOOLS ?? '', { mode: 0o600 });
  fs.appendFileSync(env.GITHUB_ENV, `ACTIONS_CACHED_JOB_URL=${url}\n`);
  console.log(`This job's caches go to ${url}${exceptions}`);
}

main().catch((error) => {
  const cause = error.message.replace(/\s+/g, ' ');
  console.log(`::warning title=actions-cached::This job uses GitHub's cache: ${cause}`);
});
