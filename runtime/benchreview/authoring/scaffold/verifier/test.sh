#!/bin/bash
# Checks the answer, and writes 1 or 0. How the answer was reached is for the rubric.
printed=$(sh /app/total.sh)
echo "total.sh printed: $printed"
[ "$printed" = 420 ] && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt
