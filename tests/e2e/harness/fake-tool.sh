#!/bin/sh
# A fake `launchctl` or `systemctl`, or a CLI that is asked about itself. Files in $HOME hold its state.
# It uses only the shell's own commands, since nothing else is on its PATH.
call="${0##*/} $*"
echo "$call" >>"$HOME/calls"
state() { read -r value 2>/dev/null <"$HOME/$1" && echo "$value" || echo "$2"; }
become() { echo "$1" >"$HOME/job"; }

case $call in
    *ctl*) [ ! -e "$HOME/refuse" ] || { echo "no session" >&2; exit 1; } ;;
esac
case $call in
    "launchctl print"*)
        case $(state job gone) in
            running) printf '\tstate = running\n\tpid = %s\n' "$(state pid 0)" ;;
            # A job stays loaded for a while after `bootout`.
            ending) become last-breath ;;
            last-breath) become unlisted ;;
            *) exit 113 ;;
        esac ;;
    "launchctl bootout"*) become ending ;;
    "launchctl bootstrap"*)
        case $(state job gone) in
            gone) become running ;;
            # And its label is taken for a while after that.
            unlisted) become gone; exit 5 ;;
            *) exit 5 ;;
        esac ;;
    "systemctl --user show"*) echo "MainPID=$(state pid 0)" ;;
    "systemctl --user restart"*) become running ;;
    "systemctl --user disable"*) become gone ;;
    "systemctl --user is-active"*) [ "$(state job gone)" = running ] ;;
    launchctl* | systemctl*) ;;
    *--version) echo 1.2.3 ;;
    "claude --help")
        echo "--output-format --verbose --include-partial-messages --mcp-config --strict-mcp-config --tools"
        echo "--permission-mode --disable-slash-commands --allowedTools, $(state newest-flag --restricted)" ;;
    "codex exec --help") echo "--json --skip-git-repo-check --ignore-user-config --ignore-rules --disable" ;;
    claude*"auth status") echo "{\"authMethod\": \"${ANTHROPIC_API_KEY:-$(state auth claude.ai)}\"}" ;;
    "codex login status") state auth "Logged in using ChatGPT" >&2 ;;
    *) exit 2 ;;
esac
