#!/bin/sh
if grep -qx 42 answer.txt && [ ! -e stale.txt ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
