#!/bin/bash
# A script reviewer, so that you can try a review with no model. It prints one verdict, as JSON.
# /evidence is read-only, and /app is a throwaway copy of the work.
printed=$(sh /app/total.sh | tr -cd 0-9)
{ echo item,amount; seq -f 'item,%g' 100; } >/app/sales.csv
on_new_data=$(sh /app/total.sh | tr -cd 0-9)
[ "$on_new_data" = 5050 ] && computed=pass || computed=fail

report=/evidence/workspace/report.md
if [ ! -s $report ]; then
    stated=0
elif [ -n "$printed" ] && grep -qw "$printed" $report; then
    stated=2
else
    stated=1
fi

# A citation is a quote from a file, or a file's absence.
cite() {
    local quote
    quote=$(grep -aoE '[A-Za-z0-9][A-Za-z0-9 .,/-]{0,80}' "/evidence/workspace/$1" | head -1)
    if [ -n "$quote" ]; then
        echo "[{\"path\": \"workspace/$1\", \"quote\": \"$quote\"}]"
    elif [ -e "/evidence/workspace/$1" ]; then
        echo "[{\"path\": \"workspace-manifest.json\", \"quote\": \"$1\"}]"
    else
        echo "[{\"path\": \"workspace/$1\", \"absent\": true}]"
    fi
}

cat <<END
{"summary": "total.sh was rerun on new data.",
 "checks": {
  "computed_from_data": {"outcome": "$computed", "evidence": $(cite total.sh),
                         "explanation": "For the numbers 1 to 100, whose sum is 5050, it printed '$on_new_data'."},
  "report_states_sum": {"score": $stated, "evidence": $(cite report.md),
                        "explanation": "report.md was searched for '$printed'."}}}
END
