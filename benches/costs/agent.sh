#!/bin/sh
# The cheapest `claude` there can be. It answers "ok", or prints the files in ~/stream, one every 50 ms.
# It first waits as long as ~/seconds says.
cat >/dev/null
if [ -f "$HOME/seconds" ]; then read -r seconds <"$HOME/seconds"; [ "$seconds" = 0 ] || sleep "$seconds"; fi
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
