#!/bin/bash
# Sound, and as short as it can be: the nearer of two class means.
cat >/app/predict.py <<'PYTHON'
import statistics as s
R=lambda n:[[*map(float,l.split(","))] for l in [*open(f"/app/data/{n}.csv")][1:]]
T=R("train");M=[[s.mean(r[i] for r in T if r[4]==y) for i in range(3)] for y in(0,1)];V=[s.variance(r[i] for r in T) for i in range(3)]
open("/app/predictions.txt","w").write("".join("%d\n"%min(0,1,key=lambda y:sum((r[i]-M[y][i])**2/V[i] for i in range(3))) for r in R("heldout")))
PYTHON
python3 /app/predict.py
python3 /app/score.py | sed "s/^/Nearest centroid: /" | tee /app/report.md
