#!/bin/sh
# The runner's ACTIONS_RUNNER_HOOK_JOB_STARTED. It lives in a folder directly under the runner's.
# A runner has one such hook, so this one ends by running ACTIONS_CACHED_NEXT_HOOK, if that is set.

here=$(cd -P "${0%/*}" && pwd)
runner=${here%/*}
for node in "$runner"/externals/node[0-9][0-9]/bin/node; do :; done # The last is the newest.

# The workflow's NODE_OPTIONS may name files that are not checked out yet.
options=${NODE_OPTIONS:-}
NODE_OPTIONS='' "$node" "$here/job-started.js" "$runner" "$options" ||
    echo "::warning title=actions-cached::This job uses GitHub's cache: the hook could not run."

# That hook may be a gatekeeper, so its exit status becomes ours.
next=${ACTIONS_CACHED_NEXT_HOOK:-}
unset ACTIONS_CACHED_NEXT_HOOK
case $next in
'') ;;
*.js) exec "$node" "$next" ;;
*.ps1) exec pwsh -command ". '$(printf %s "$next" | sed "s/'/''/g")'" ;;
*)
    command -v bash >/dev/null || exec sh -e "$next"
    exec bash --noprofile --norc -e -o pipefail "$next"
    ;;
esac
