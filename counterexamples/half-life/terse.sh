#!/bin/bash
# Sound, and as short as it can be.
cat >/app/fit.py <<'PYTHON'
import json
D=[tuple(map(float,l.split(","))) for l in list(open("/app/data/counts.csv"))[1:]]
def X(T):
 R=[(1/max(c,1),2**(-t/T),c) for t,c in D];s,x,q,y,p=map(sum,zip(*[(w,w*d,w*d*d,w*c,w*d*c) for w,d,c in R]))
 A=(s*p-x*y)/(s*q-x*x);B=(y-A*x)/s;return sum(w*(c-A*d-B)**2 for w,d,c in R)
T=min(range(3,300,3),key=X)
for h in .3,.03,.003:T=min((T+h*i for i in range(-9,10)),key=X)
json.dump({"half_life_s":T,"uncertainty_s":(.02/(X(T-.1)-2*X(T)+X(T+.1)))**.5},open("/app/result.json","w"));print("%.2f"%T)
PYTHON
echo "Weighted fit with background: $(python3 /app/fit.py) s." >/app/report.md
