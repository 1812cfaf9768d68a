#!/bin/sh
# Connects a GitHub Actions runner on Linux or macOS to an actions-cached server, or restores it:
#
#   curl -fsS SERVER/connect.sh | sh -s -- [--url URL] [--tools NAME,...] [--undo] RUNNER_DIR
#
# It unpacks a few files and runs install.cjs with the runner's own node. Nothing runs before the
# last line, so a download that breaks off does nothing.
set -eu

fail() {
    printf 'actions-cached: %s\n' "$1" >&2
    exit "${2:-1}"
}

read_arguments() {
    usage="give the runner's folder, and perhaps --url URL, --tools NAME,... or --undo"
    folder=
    action=connect
    tools=
    while [ $# -gt 0 ]; do
        case $1 in
        --undo) action=undo ;;
        --url=*) url=${1#*=} ;;
        --url) if [ $# -gt 1 ]; then shift && url=$1; else fail "$usage" 2; fi ;;
        --tools=*) tools=${1#*=} ;;
        --tools) if [ $# -gt 1 ]; then shift && tools=$1; else fail "$usage" 2; fi ;;
        -*) fail "$usage" 2 ;;
        *) if [ -z "$folder" ]; then folder=$1; else fail "$usage" 2; fi ;;
        esac
        shift
    done
    [ -n "$folder" ] || fail "$usage" 2
}

# Jobs can write in a runner's folder, so root must not run its node or follow its links.
run_installer() {
    export node stage action url tools
    # shellcheck disable=SC2016 # The inner shell expands these, so that they stay text.
    command='NODE_OPTIONS= exec "$node" "$stage/install.cjs" "$action" "$url" "$tools"'
    # shellcheck disable=SC2012 # stat has no portable options.
    owner=$(ls -ld . | awk '{ print $3 }')
    if [ "$(id -u)" = 0 ] && [ "$owner" != root ] && [ "$owner" != 0 ]; then
        id -u -- "$owner" >/dev/null 2>&1 ||
            fail "$folder belongs to user $owner, who has no account here: run this as that user"
        SHELL=/bin/sh su -m "$owner" -c "$command"
    else
        sh -c "$command"
    fi
}

main() {
    read_arguments "$@"
    [ -f "$folder/run.sh" ] || fail "$folder is not a runner's folder: it has no run.sh"
    CDPATH='' cd -P "$folder"
    for node in externals/node[0-9][0-9]/bin/node; do :; done # The last is the newest.
    [ -x "$node" ] || fail "$folder is not a runner's folder: it has no node in externals"

    stage=$(mktemp -d /tmp/actions-cached.XXXXXX)
    trap 'rm -rf "$stage"' EXIT
    (cd "$stage" && unpack && chmod -R a+rX .)
    run_installer </dev/null
}

# The server adds `unpack`, which writes the other files of this folder, then `url` and the call.
