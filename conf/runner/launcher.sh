#!/bin/sh
# actions-cached put this in place of the runner's node, which is now node.real. The runner starts
# every node action through it, in job containers too, and no `run:` step.

self=$0
if [ -L "$self" ]; then self=$(readlink -f "$self"); fi
case $self in /*) ;; *) self=$PWD/$self ;; esac
bin=${self%/*}

# Only actions have a job token.
[ -n "${ACTIONS_RUNTIME_TOKEN:-}" ] || exec "$bin/node.real" "$@"

# dash and busybox drop variables such as INPUT_RESTORE-KEYS, but /proc still shows them.
if [ -r "/proc/$$/environ" ]; then
    eval "$(NODE_OPTIONS='' "$bin/node.real" "$bin/actions-cached/keep-variables.cjs" <"/proc/$$/environ")"
fi
exec "$bin/node.real" "--require=$bin/actions-cached/preload.cjs" "$@"
