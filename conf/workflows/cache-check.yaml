# Fails unless a save made by the stock action arrived at your server.
# Copy it to .github/workflows/, and set `runs-on` and CACHE_SERVER.
name: Cache check
on:
  workflow_dispatch:
  schedule:
    - cron: "17 6 * * *"
permissions: {}
jobs:
  check:
    runs-on: self-hosted
    env:
      CACHE_SERVER: http://cache.example.com:3000/
      CACHE_KEY: cache-check-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - run: echo probe > probe.txt
      - uses: actions/cache/save@v4
        with:
          path: probe.txt
          key: ${{ env.CACHE_KEY }}
      - uses: actions/github-script@v7
        with:
          script: |
            const { CACHE_SERVER, CACHE_KEY, ACTIONS_RUNTIME_TOKEN } = process.env;
            const reply = await fetch(new URL(`_apis/artifactcache/caches?key=${CACHE_KEY}`, CACHE_SERVER), {
              headers: { authorization: `Bearer ${ACTIONS_RUNTIME_TOKEN}` },
            });
            if (!reply.ok) throw new Error(`${CACHE_SERVER} answered ${reply.status}: ${await reply.text()}`);
            if (!(await reply.json()).totalCount) throw new Error(`The save did not reach ${CACHE_SERVER}`);
