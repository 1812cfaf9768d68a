# shellcheck shell=sh
# What job-started.sh and job-completed.sh share. They live in a folder directly under the runner's.
# A runner has one hook of each kind, so each of ours also runs the owner's.

here=$(cd -P "${0%/*}" && pwd)
runner=${here%/*}
for node in "$runner"/externals/node[0-9][0-9]/bin/node; do :; done # The last is the newest.

# The workflow's NODE_OPTIONS may name files that are not checked out.
run_script() {
    script=$1
    shift
    NODE_OPTIONS='' "$node" "$here/$script" "$@"
}

# Prints the hook that the runner's service or image names in the variable $1, if .env has replaced
# it with $2, which is this script. /proc still shows it, in the parent of the runner's worker.
replaced_hook() {
    [ "$2" = "$0" ] && [ -r "/proc/$PPID/status" ] || return 0
    listener=$(sed -n 's/^PPid:[[:space:]]*//p' "/proc/$PPID/status")
    [ -r "/proc/$listener/environ" ] || return 0
    hook=$(tr '\0' '\n' <"/proc/$listener/environ" | sed -n "s/^$1=//p")
    [ "$hook" = "$0" ] || printf %s "$hook"
}

# Starts a hook as the runner would.
run_hook() (
    unset ACTIONS_CACHED_NEXT_HOOK ACTIONS_CACHED_NEXT_COMPLETED_HOOK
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
