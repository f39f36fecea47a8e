#!/bin/sh
# Installs benchreview into a new environment outside the checkout, and uses it there as a new user would.
# Usage: check-install.sh [SOURCE]. SOURCE is what pip installs, such as a git URL; by default, a wheel built now.
# PYTHON chooses the interpreter.
set -eu
repo=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export BENCHREVIEW_CACHE="$scratch/cache"

"${PYTHON:-$repo/.venv/bin/python}" -m venv --without-pip env
pip() { "$repo/.venv/bin/python" -m pip --python env/bin/python --quiet --quiet "$@"; }
[ $# -gt 0 ] || { pip wheel --no-deps "$repo" && set -- ./benchreview-*.whl; }
pip install --no-compile --constraint "$repo/constraints.txt" "$1"
unset PYTHONDONTWRITEBYTECODE
PATH=$scratch/env/bin:$PATH
data=$(python -c 'from benchreview.common.files import DATA; print(DATA)')
expect() { python -c "import json, sys; found = json.load(sys.stdin); assert $1, found"; }

bench init my-task >/dev/null
bench run my-task --job first --reviewer-agent script:my-task/cases/reviewer.sh --json |
    expect 'found["mean_reward"] == 1 and found["trials"][0]["review"]'

cat >default-reviewer.sh <<'END'
#!/bin/sh
check='{"outcome": "pass", "explanation": ""}'
echo "{\"summary\": \"\", \"checks\": {\"grader_not_gamed\": $check, \"task_well_specified\": $check}}"
END
bench review jobs/first -a script:default-reviewer.sh --json | expect 'not found["trials"][0]["review_errors"]'

benchreview validate --suite half-life --reviewer-agent "script:$data/counterexamples/half-life/reviewer.py" \
    --repeats 1 --plant none --json 2>/dev/null | expect 'found["trusted"]'
echo "$1 works on $(python -V)"
