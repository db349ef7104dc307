# fsync fails with EIO, through strace. Such a commit may or may not be there afterwards, so nothing
# may be promised on it, and repeating the work must be harmless.
source "$(dirname "$0")/harness.sh"

CAUSE="cannot be read or written"

# failing WHEN COMMAND...: tries the command. In each thread, sync N fails, or with N+ all from there.
failing() {
    try strace -f -o trace -e trace=$SYNCS -e inject=$SYNCS:error=EIO:when="$1" "${@:2}"
}

# at_every_sync CLAIM CASE: runs the case for each sync in turn, until one has no fault left to meet.
at_every_sync() {
    local sync when faults=0 refusals=0
    for ((sync = 1; ; sync++)); do
        for when in $sync $sync+; do
            begin "$1, failing sync $when"
            "$2" "$when"
            grep -q INJECTED trace || break 2
            faults=$((faults + 1)) refusals=$((refusals + (code != 0)))
        done
    done
    claim=$1
    ((refusals > 0)) || fail "no fault reached the command"
    passed "$faults faults, $refusals refused"
}

add_once() {
    add_command note
    failing "$1" "${add[@]}"
    if ((code == 0)); then
        [[ $1 != 1+ ]] || fail "it answered although no sync worked"
        same "the last one queued" "$(stored queued | tail -n 1)" note
    else
        refused "$CAUSE"
    fi
    add note >/dev/null
}

add_to_a_new_store() {
    add_once "$1"
    all_arrive note
}

add_behind_another() {
    add earlier >/dev/null
    add_once "$1"
    all_arrive earlier note
}

run_three() {
    lines a b c | sendoff import - >out 2>err
    failing "$1" sendoff run --concurrency 1 --timeout 1s --lease 1100ms --backoff 10ms
    ((code == 0)) || grep -q "$CAUSE" err || fail "the run exited $code without naming the cause"
    [[ $1 != 1+ ]] || same "requests without a synced claim" "$(requests)" 0
    all_arrive a b c
}

at_every_sync "add to a new store is stored or refused" add_to_a_new_store
at_every_sync "add loses no earlier operation" add_behind_another
at_every_sync "a run loses nothing and doubles nothing" run_three

begin "a server that cannot sync confirms nothing, and applies the repeats once"
lines a b c | sendoff import - >out 2>err
trace_server -e trace=$SYNCS -e inject=$SYNCS:error=EIO
sendoff run --backoff 10ms --max-backoff 100ms >out 2>err &
runner=$!
three_failed() { (($(requests) >= 3)); }
await "three replies" three_failed
same "delivered" "$(stored delivered)" ""
# A 503 would promise that nothing was applied.
(($(responses 500) > 0)) || fail "no reply was a 500"
same "replies of 503" "$(responses 503)" 0
stop "$tracer"
wait "$runner" || fail "the run exited $?"
all_arrive a b c
passed
