#!/bin/sh
provider=chat
[ "$BENCH_MODEL_API" = anthropic ] && provider=messages
# Its own state goes in a folder that is removed afterwards, since it is no part of the work.
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
export XDG_DATA_HOME="$state/data" XDG_CACHE_HOME="$state/cache" XDG_STATE_HOME="$state/state" XDG_CONFIG_HOME="$state/config"
export BUN_TMPDIR="$state" PATH="$PATH:$BENCH_AGENT_DIR/bin"
# Its log repeats the trajectory and names the program, so it is shown only after a failure.
log=$(opencode run --model "$provider/given" --title task <"$BENCH_PROMPT_FILE" 2>&1) && exit
echo "$log" | tail -n 20 >&2
exit 1
