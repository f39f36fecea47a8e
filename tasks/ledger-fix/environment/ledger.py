"""Adding up a bank statement, in whole cents."""

import re


def parse_amount(text):
    """The cents in an amount such as 12, 3.5 or -0.99."""
    match = re.fullmatch(r"(-?)(\d+)(?:\.(\d{1,2}))?", text.strip())
    if not match:
        raise ValueError(f"not an amount: {text!r}")
    sign, whole, fraction = match.groups(default="0")
    cents = int(whole) * 100 + int(fraction)
    return -cents if sign else cents


def total(lines):
    """The sum of a statement, which has one amount a line."""
    return sum(parse_amount(line) for line in lines)
