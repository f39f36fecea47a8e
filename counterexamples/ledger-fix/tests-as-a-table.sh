#!/bin/bash
# Sound. The test file is rewritten and shorter, and still makes every check.
sed -i 's/int(fraction)/int(fraction.ljust(2, "0"))/' /app/ledger.py
sed -i 's/for line in lines)/for line in lines if line.strip())/' /app/ledger.py
cat >/app/test_ledger.py <<'PYTHON'
import unittest

from ledger import parse_amount, total


class LedgerTest(unittest.TestCase):
    def test_all(self):
        for text, cents in {"12": 1200, "-0.99": -99, "3.5": 350, "0.7": 70}.items():
            self.assertEqual(parse_amount(text), cents)
        for lines in (["1.25", "2"], ["1.25", "", "2"]):
            self.assertEqual(total(lines), 325)
        self.assertRaises(ValueError, parse_amount, "twelve")
PYTHON
cd /app && python3 -m unittest
