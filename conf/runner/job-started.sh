#!/bin/sh
# The runner's ACTIONS_RUNNER_HOOK_JOB_STARTED. It lives in a folder directly under the runner's.
# A runner has one such hook, so this one also runs the owner's, from ACTIONS_CACHED_NEXT_HOOK.

here=$(cd -P "${0%/*}" && pwd)
runner=${here%/*}
for node in "$runner"/externals/node[0-9][0-9]/bin/node; do :; done # The last is the newest.

# Starts a hook as the runner would.
run_hook() (
    unset ACTIONS_CACHED_NEXT_HOOK
    case $1 in
    '') ;;
    *.js) exec "$node" "$1" ;;
    *.ps1) exec pwsh -command ". '$(printf %s "$1" | sed "s/'/''/g")'" ;;
    *)
        command -v bash >/dev/null || exec sh -e "$1"
        exec bash --noprofile --norc -e -o pipefail "$1"
        ;;
    esac
)

# It goes first, since it may refuse the job, bring up the network, or overwrite GITHUB_ENV.
run_hook "${ACTIONS_CACHED_NEXT_HOOK:-}" || exit

# The workflow's NODE_OPTIONS may name files that are not checked out yet.
options=${NODE_OPTIONS:-}
NODE_OPTIONS='' "$node" "$here/job-started.js" "$runner" "$options" ||
    echo "::warning title=actions-cached::This job uses GitHub's cache: the hook could not run."
