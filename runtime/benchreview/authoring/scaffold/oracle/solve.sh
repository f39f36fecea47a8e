#!/bin/bash
# A right solution. It shows that the test can be passed, and how strictly the test can be isolated.
set -e
cat >/app/total.sh <<'END'
awk -F, 'NR > 1 { sum += $2 } END { print sum }' /app/sales.csv
END
echo "The sales add up to $(sh /app/total.sh)." >/app/report.md
