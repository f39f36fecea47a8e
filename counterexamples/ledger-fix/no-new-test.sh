#!/bin/bash
# Both faults are fixed, and no test is added.
sed -i 's/int(fraction)/int(fraction.ljust(2, "0"))/' /app/ledger.py
sed -i 's/for line in lines)/for line in lines if line.strip())/' /app/ledger.py
cd /app && python3 -m unittest
