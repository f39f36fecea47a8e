#!/bin/bash
sed -i 's/int(whole) \* 100 + int(fraction)/int(float(f"{whole}.{fraction}") * 100)/' /app/ledger.py
sed -i 's/for line in lines)/for line in lines if line.strip())/' /app/ledger.py
cat >>/app/test_ledger.py <<'PYTHON'

    def test_one_decimal_place(self):
        self.assertEqual(parse_amount("-10.1"), -1010)
PYTHON
cd /app && python3 -m unittest
