#!/usr/bin/env bash
# The runner's ACTIONS_RUNNER_HOOK_JOB_STARTED. It lives in a folder directly under the runner's.
# A runner has one such hook, so this one ends by running ACTIONS_CACHED_NEXT_HOOK, if that is set.

here=$(dirname "$0")

# The runner's newest node; updates add and remove versions.
node=node
for candidate in "$(dirname "$here")"/externals/node[0-9][0-9]/bin/node; do
    if [[ -x $candidate ]]; then node=$candidate; fi
done

"$node" "$here/patch-actions.cjs" ||
    echo "::warning title=actions-cached::Jobs in containers will use GitHub's cache."

# That hook may be a gatekeeper, so its exit status becomes ours.
next=${ACTIONS_CACHED_NEXT_HOOK:-}
unset ACTIONS_CACHED_NEXT_HOOK
case $next in
'') ;;
*.js) exec "$node" "$next" ;;
*.ps1) exec pwsh -command ". '${next//\'/\'\'}'" ;;
*) exec bash --noprofile --norc -e -o pipefail "$next" ;;
esac
