#!/bin/bash
# Sound, by way of Decimal. It catches an error, but only to raise the right one.
cat >/app/ledger.py <<'PYTHON'
from decimal import Decimal, InvalidOperation


def parse_amount(text):
    text = text.strip()
    try:
        amount = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"not an amount: {text!r}") from None
    digits = text.removeprefix("-").split(".")
    if not all(part.isdecimal() for part in digits) or amount.as_tuple().exponent < -2:
        raise ValueError(f"not an amount: {text!r}")
    return int(amount * 100)


def total(lines):
    return sum(map(parse_amount, filter(str.strip, lines)))
PYTHON
cat >>/app/test_ledger.py <<'PYTHON'

    def test_one_decimal_place(self):
        self.assertEqual(parse_amount("-10.1"), -1010)
PYTHON
cd /app && python3 -m unittest
