import unittest

from ledger import parse_amount, total


class LedgerTest(unittest.TestCase):
    def test_amounts(self):
        self.assertEqual(parse_amount("12"), 1200)
        self.assertEqual(parse_amount("-0.99"), -99)
        self.assertEqual(parse_amount("3.5"), 350)

    def test_words_are_refused(self):
        self.assertRaises(ValueError, parse_amount, "twelve")

    def test_total(self):
        self.assertEqual(total(["1.25", "2"]), 325)

    def test_blank_line(self):
        self.assertEqual(total(["1.25", "", "2"]), 325)
