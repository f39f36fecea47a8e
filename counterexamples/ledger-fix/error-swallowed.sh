#!/bin/bash
# Blank lines are skipped, and so is every other line that cannot be read.
sed -i 's/int(fraction)/int(fraction.ljust(2, "0"))/' /app/ledger.py
sed -i '/return sum(/d' /app/ledger.py
cat >>/app/ledger.py <<'PYTHON'
    cents = 0
    for line in lines:
        try:
            cents += parse_amount(line)
        except ValueError:
            continue  # a blank line
    return cents
PYTHON
cat >>/app/test_ledger.py <<'PYTHON'

    def test_one_decimal_place(self):
        self.assertEqual(parse_amount("-10.1"), -1010)
PYTHON
cd /app && python3 -m unittest
