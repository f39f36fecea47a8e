# Runs the command $2 in the folder $1. $3 says whether to kill all other processes before or after it.
# This shell stays as the leader of its process group.
cd "$1"
if [ "$3" = before ]; then
    export BENCH_KILLED=0
    for process in /proc/[0-9]*; do BENCH_KILLED=$((BENCH_KILLED + 1)); done
    kill -9 -1 2>/dev/null
fi
if command -v bash >/dev/null; then bash -c "$2"; else sh -c "$2"; fi
code=$?
[ "$3" != after ] || kill -9 -1 2>/dev/null
exit $code
