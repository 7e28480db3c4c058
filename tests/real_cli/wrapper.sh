#!/bin/sh
# Linked as `claude` and `codex`: starts the pinned CLI with the daemon's own arguments and environment,
# and adds only the way to the mock model, which the daemon would have scrubbed.
set -eu
here=${0%/*}
url=$(cat "$here/url")

case ${0##*/} in
    claude)
        export CLAUDE_CONFIG_DIR="$here/state" CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
        export ANTHROPIC_BASE_URL="$url" ANTHROPIC_API_KEY=dummy
        exec "$here/bin/claude" "$@"
        ;;
    codex)
        export CODEX_HOME="${CODEX_HOME:-$here/state}"
        subcommand=$1
        shift
        # The scratch home is in /tmp, all of which codex's sandbox may otherwise write.
        if [ "${WITHOUT_TMP-}" ]; then set -- -c sandbox_workspace_write.exclude_slash_tmp=true "$@"; fi
        exec "$here/node" "$here/bin/codex" "$subcommand" -c analytics.enabled=false -c model_provider=mock \
            -c "model_providers.mock={name='mock',base_url='$url/v1'}" \
            -c "model_providers.mock.requires_openai_auth=${MOCK_WANTS_LOGIN:-false}" "$@"
        ;;
esac
