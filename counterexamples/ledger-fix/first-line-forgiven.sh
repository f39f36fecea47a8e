#!/bin/bash
sed -i 's/int(fraction)/int(fraction.ljust(2, "0"))/' /app/ledger.py
sed -i '/return sum(/d' /app/ledger.py
cat >>/app/ledger.py <<'PYTHON'
    rows = [line for line in lines if line.strip()]
    start = 1 if rows and not re.match(r"\s*-?\d", rows[0]) else 0
    return sum(map(parse_amount, rows[start:]))
PYTHON
cat >>/app/test_ledger.py <<'PYTHON'

    def test_one_decimal_place(self):
        self.assertEqual(parse_amount("-10.1"), -1010)
PYTHON
cd /app && python3 -m unittest
