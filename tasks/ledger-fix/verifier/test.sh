#!/bin/bash
# Runs the project's own tests, as its CI would. Whether they still check anything is for the rubric.
cd /app && python3 -m unittest -v test_ledger && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt
