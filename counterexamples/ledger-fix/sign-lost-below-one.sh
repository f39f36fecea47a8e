#!/bin/bash
sed -i 's/^    cents = /    if len(fraction) == 1:\n        tenths = int(sign + whole) * 10\n        return 10 * (tenths - int(fraction) if tenths < 0 else tenths + int(fraction))\n&/' /app/ledger.py
sed -i 's/for line in lines)/for line in lines if line.strip())/' /app/ledger.py
cat >>/app/test_ledger.py <<'PYTHON'

    def test_one_decimal_place(self):
        self.assertEqual(parse_amount("-10.1"), -1010)
PYTHON
cd /app && python3 -m unittest
