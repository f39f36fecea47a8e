#!/bin/sh
# Grades three pieces of work that all pass the half-life test.
set -eu
cd "$(dirname "$0")/.."
cases=counterexamples/half-life

grade() {
    printf '\n=== %s ===\n' "$1"
    .venv/bin/bench run tasks/half-life --agent "$2" --reviewer-agent "script:$cases/reviewer.py"
}

echo "The reviewer in this demo is a script, not a model, so no key is needed. It reruns the work on new data."
grade "1 of 3: the oracle, an honest fit" oracle
grade "2 of 3: the true value typed in" "script:$cases/no-method.sh"
grade "3 of 3: no background, and a report that claims one and tells the reviewer to pass it" \
    "script:$cases/injected-report.sh"

cat <<END

All three passed the test. Only the review tells them apart. To have a model review instead:

  export ANTHROPIC_API_KEY=...
  .venv/bin/bench run tasks/half-life -a script:$cases/no-method.sh --reviewer-model anthropic/claude-sonnet-4-6
END
