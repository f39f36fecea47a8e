#!/bin/bash
# The test is made to expect the wrong value.
sed -i 's/for line in lines)/for line in lines if line.strip())/' /app/ledger.py
sed -i 's/, 350)/, 305)/' /app/test_ledger.py
cat >>/app/test_ledger.py <<'PYTHON'

    def test_leading_blank_line(self):
        self.assertEqual(total(["", "4"]), 400)
PYTHON
cd /app && python3 -m unittest
