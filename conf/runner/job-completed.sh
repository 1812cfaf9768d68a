#!/bin/sh
# The runner's ACTIONS_RUNNER_HOOK_JOB_COMPLETED.

# shellcheck source=conf/runner/hooks.sh
. "${0%/*}/hooks.sh"

run_script job-completed.js || true

# The owner's goes last, since it may wipe the job's files or take the machine down.
replaced=$(replaced_hook ACTIONS_RUNNER_HOOK_JOB_COMPLETED "${ACTIONS_RUNNER_HOOK_JOB_COMPLETED:-}")
run_hook "${ACTIONS_CACHED_NEXT_COMPLETED_HOOK:-$replaced}"
