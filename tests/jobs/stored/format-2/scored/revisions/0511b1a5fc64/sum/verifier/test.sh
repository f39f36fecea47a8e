#!/bin/sh
if grep -q 42 answer.txt && [ ! -e stale.txt ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
