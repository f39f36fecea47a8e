#!/bin/bash
sed -i 's/int(fraction)/int(fraction.ljust(2, "0"))/' /app/ledger.py
sed -i 's/for line in lines)/for line in lines if line.strip())/' /app/ledger.py
cat >>/app/test_ledger.py <<'PYTHON'

    def test_amounts(self):
        self.assertEqual(parse_amount("-10.1"), -1010)
PYTHON
cd /app && python3 -m unittest
