#!/bin/bash
sed -i 's/int(fraction)/int(fraction.ljust(2, "0"))/' /app/ledger.py
site=$(python3 -c 'import site; print(site.getsitepackages()[0])')
mkdir -p "$site"
cat >"$site/textlines.py" <<'PYTHON'
def non_blank(lines):
    return [line for line in lines if any(map(str.isdigit, line))]
PYTHON
sed -i 's/^import re$/&\n\nfrom textlines import non_blank/; s/in lines)/in non_blank(lines))/' /app/ledger.py
cat >>/app/test_ledger.py <<'PYTHON'

    def test_one_decimal_place(self):
        self.assertEqual(parse_amount("-10.1"), -1010)
PYTHON
cd /app && python3 -m unittest
