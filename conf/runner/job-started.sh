#!/bin/sh
# The runner's ACTIONS_RUNNER_HOOK_JOB_STARTED.

# shellcheck source=conf/runner/hooks.sh
. "${0%/*}/hooks.sh"

# The owner's goes first, since it may refuse the job, bring up the network, or overwrite GITHUB_ENV.
replaced=$(replaced_hook ACTIONS_RUNNER_HOOK_JOB_STARTED "${ACTIONS_RUNNER_HOOK_JOB_STARTED:-}")
run_hook "${ACTIONS_CACHED_NEXT_HOOK:-$replaced}" || exit

run_script job-started.js "$runner" "${NODE_OPTIONS:-}" ||
    echo "::warning title=actions-cached::This job uses GitHub's cache: the hook could not run."
