#!/bin/sh
# A fake `claude` or `codex`: records how it was started, then follows the script for its run's number.
set -eu
agents=$HOME/agents

case ${1-} in
    -p) executor=claude ;;
    exec) executor=codex ;;
    *) echo "fake agent: not a run: $*" >&2; exit 2 ;;
esac

# The shell creates the file exclusively, so runs that start together get different numbers.
number=0
until [ ! -e "$agents/taken-$number" ] && (set -C; : >"$agents/taken-$number") 2>/dev/null; do
    [ -d "$agents" ]
    number=$((number + 1))
done
run=$agents/run-$number
mkdir "$run"

resumed='' previous=''
for word; do
    case $previous in --resume | resume) resumed=$word ;; esac
    previous=$word
done
session=${resumed:-$(printf '00000000-0000-4000-8000-%012d' "$number")}

printf %s "$executor" >"$run/executor"
printf %s $$ >"$run/pid"
printf %s "$session" >"$run/session"
printf %s "$resumed" >"$run/resumed"
printf '%s\000' "$@" >"$run/argv"
env >"$run/env"
pwd -P >"$run/cwd"
cat >"$run/prompt"
: >"$run/recorded"

# Prints the first line if this is claude, else the second.
say() {
    if [ "$executor" = claude ]; then printf '%s\n' "$1"; else printf '%s\n' "$2"; fi
}

# The steps. `stream` and `answer` take a JSON string.
start() {
    say '{"type":"system","subtype":"init","session_id":"'"$session"'","mcp_servers":[{"name":"km","status":"connected"}]}' \
        '{"type":"thread.started","thread_id":"'"$session"'"}'
}
call_km() {
    say '{"type":"assistant","message":{"content":[{"type":"tool_use","name":"mcp__km__'"$1"'","input":{}}]}}' \
        '{"type":"item.started","item":{"type":"mcp_tool_call","server":"km","tool":"'"$1"'"}}'
}
stream() {
    say '{"type":"stream_event","event":{"type":"message_start","message":{}}}' '{"type":"turn.started"}'
    say '{"type":"stream_event","event":{"type":"content_block_delta","delta":{"type":"text_delta","text":'"$1"'}}}' \
        '{"type":"item.completed","item":{"type":"agent_message","text":'"$1"'}}'
}
answer() {
    stream "$1"
    say '{"type":"result","subtype":"success","is_error":false,"session_id":"'"$session"'","result":'"$1"'}' \
        '{"type":"turn.completed","usage":{"input_tokens":100,"output_tokens":20}}'
}
gate() {
    until [ -e "$agents/gate-$1" ]; do
        [ -d "$agents" ]
        sleep 0.02
    done
}
crash() {
    printf '%s\n' "$1" >&2
    exit 3
}

if [ -e "$agents/script-$number" ]; then
    # shellcheck source=/dev/null
    . "$agents/script-$number"
else
    start
    answer "\"answer $number\""
fi
