#!/bin/sh
provider=openai
[ "$BENCH_MODEL_API" = anthropic ] && provider=anthropic
effort=${BENCH_REASONING_EFFORT:+--config model.model_kwargs.reasoning_effort=$BENCH_REASONING_EFFORT}
# Its log repeats the trajectory and names the program, so it is shown only after a failure.
log=$("$BENCH_AGENT_DIR/venv/bin/mini" --model "$provider/$BENCH_MODEL" --task "$(cat "$BENCH_PROMPT_FILE")" \
    --config mini.yaml --config environment.timeout=600 $effort \
    --agent-class default --cost-limit 0 --output /dev/null 2>&1 </dev/null) && exit
echo "$log" | tail -n 20 >&2
exit 1
