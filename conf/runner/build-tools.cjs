// How each build tool is pointed at the server, for the steps of one job.
'use strict';

const fs = require('fs');
const os = require('os');
const path = require('path');
const files = require('./files.cjs');
const job = require('./job.cjs');

const { env } = process;

// Gradle reads init scripts only from folders that outlive a job, so this one holds nothing of it.
const GRADLE_SCRIPT = `// From actions-cached. It does nothing outside a job whose runner has turned on gradle.
def cacheUrl = System.getenv('ACTIONS_CACHED_GRADLE_URL')
if (cacheUrl) {
    settingsEvaluated { settings ->
        if (settings.buildCache.remote == null) {
            settings.buildCache.remote(HttpBuildCache) { cache ->
                cache.url = cacheUrl
                cache.allowInsecureProtocol = true
                cache.push = true
                cache.credentials.username = 'job'
                cache.credentials.password = System.getenv('ACTIONS_CACHED_TOKEN')
            }
        }
    }
}
`;

function gradle(base, token) {
  // Java takes the home folder from the account, and not from HOME.
  const home = env.GRADLE_USER_HOME || path.join(os.userInfo().homedir, '.gradle');
  fs.mkdirSync(path.join(home, 'init.d'), { recursive: true });
  files.write(path.join(home, 'init.d/actions-cached.gradle'), Buffer.from(GRADLE_SCRIPT), 0o644);
  return {
    ACTIONS_CACHED_GRADLE_URL: `${base}gradle/`,
    ACTIONS_CACHED_TOKEN: token,
    GRADLE_OPTS: '-Dorg.gradle.caching=true',
  };
}

// `common` gives way to a project's own `build --remote_cache`. The token is in the URL, and not in a
// header, so that it cannot go to that other cache.
function bazel(base, token) {
  const url = Object.assign(new URL(`${base}bazel`), { username: 'job', password: token });
  fs.writeFileSync(job.tempFile('bazelrc'), `common --remote_cache=${url}\n`, { mode: 0o600 });
  return { BAZELRC: job.tempFile('bazelrc') };
}

function ccache(base, token) {
  if (base.startsWith('https:')) throw new Error('it cannot speak HTTPS');
  return { CCACHE_REMOTE_STORAGE: `${base}ccache|bearer-token=${token}` };
}

// A job that has a variable which `own` matches has set that tool up itself.
const TOOLS = {
  turbo: {
    own: /^TURBO_(API|TOKEN|TEAMID)$/,
    setUp: (base, token) => ({ TURBO_API: `${base}turbo`, TURBO_TOKEN: token, TURBO_TEAM: 'ci' }),
  },
  nx: {
    own: /^NX_SELF_HOSTED_REMOTE_CACHE_/,
    setUp: (base, token) => ({
      NX_SELF_HOSTED_REMOTE_CACHE_SERVER: `${base}nx`,
      NX_SELF_HOSTED_REMOTE_CACHE_ACCESS_TOKEN: token,
    }),
  },
  gradle: { own: /^ACTIONS_CACHED_(GRADLE_URL|TOKEN)$/, setUp: gradle },
  bazel: { own: /^BAZELRC$/, setUp: bazel },
  ccache: { own: /^CCACHE_(REMOTE|SECONDARY)_STORAGE$/, setUp: ccache },
  vcpkg: {
    own: /^VCPKG_BINARY_SOURCES$/,
    setUp: (base, token) => ({
      VCPKG_BINARY_SOURCES: `http,${base}http/vcpkg/{sha},readwrite,Authorization: Bearer ${token}`,
    }),
  },
  http: {
    own: /^ACTIONS_CACHED_(HTTP_URL|TOKEN)$/,
    setUp: (base, token) => ({ ACTIONS_CACHED_HTTP_URL: `${base}http`, ACTIONS_CACHED_TOKEN: token }),
  },
};

function namesIn(list) {
  const names = list.toLowerCase().split(/[\s,]+/).filter((name) => name && name !== 'none');
  return [...new Set(names)];
}

function check(name) {
  if (!Object.hasOwn(TOOLS, name))
    throw new Error(`"${name}" is not a tool: give none, or some of ${Object.keys(TOOLS).join(',')}`);
}

// Writes the tool's files, and returns those of its variables that the job has not set.
function setUp(name, url, token) {
  check(name);
  if (Object.keys(env).some((variable) => TOOLS[name].own.test(variable))) return {};
  const variables = Object.entries(TOOLS[name].setUp(`${url}tools/`, token));
  return Object.fromEntries(variables.filter(([variable]) => !(variable in env)));
}

module.exports = { namesIn, check, setUp };
