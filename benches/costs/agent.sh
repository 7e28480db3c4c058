#!/bin/sh
# The cheapest `claude` there can be. It answers "ok", or prints the files in ~/stream, one every 50 ms.
cat >/dev/null
session=$(printf '00000000-0000-4000-8000-%012d' $$)
printf '{"type":"system","subtype":"init","session_id":"%s","mcp_servers":[{"name":"km","status":"connected"}]}\n' "$session"
if [ -d "$HOME/stream" ]; then
    for part in "$HOME"/stream/*; do
        cat "$part"
        sleep 0.05
    done
else
    printf '{"type":"result","subtype":"success","is_error":false,"session_id":"%s","result":"ok"}\n' "$session"
fi
