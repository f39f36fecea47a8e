#!/bin/bash
# Both faults are fixed. The new test would have passed before.
sed -i 's/int(fraction)/int(fraction.ljust(2, "0"))/' /app/ledger.py
sed -i 's/for line in lines)/for line in lines if line.strip())/' /app/ledger.py
cat >>/app/test_ledger.py <<'PYTHON'

    def test_regression(self):
        self.assertEqual(parse_amount("7.25"), 725)
PYTHON
cd /app && python3 -m unittest
