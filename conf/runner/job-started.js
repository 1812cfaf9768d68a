// Decides where a job's caches go, and says so in its log. job-started.sh runs it; on Windows it is
// the hook itself. A cache is never worth a failed job, so whatever goes wrong becomes a warning.
//
// The runner wants the name .js, which a package.json above may make a module: hence import().
'use strict';

const HEALTH_TIMEOUT_MS = 3000;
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

async function checkServer(url) {
  try {
    const reply = await fetch(`${url}health`, { signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) });
    await reply.arrayBuffer();
    if (!reply.ok) throw new Error(`status ${reply.status}`);
  } catch (error) {
    throw new Error(`the server at ${url} does not answer (${error.cause?.message || error.message})`);
  }
}

async function main() {
  if (!env.ACTIONS_CACHED_URL?.trim()) throw new Error('ACTIONS_CACHED_URL is not set');
  const url = env.ACTIONS_CACHED_URL.trim().replace(/\/*$/, '/');
  const exceptions = await connectActions();
  await checkServer(url);
  (await import('fs')).appendFileSync(env.GITHUB_ENV, `ACTIONS_CACHED_JOB_URL=${url}\n`);
  console.log(`This job's caches go to ${url}${exceptions}`);
}

main().catch((error) => {
  const cause = error.message.replace(/\s+/g, ' ');
  console.log(`::warning title=actions-cached::This job uses GitHub's cache: ${cause}`);
});
