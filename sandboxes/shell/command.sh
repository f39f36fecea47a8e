# Runs the command $2 in the folder $1. $3 says whether to kill all other processes before or after it.
# This shell stays as the leader of its process group.
cd "$1"
[ "$3" != before ] || kill -9 -1 2>/dev/null
if command -v bash >/dev/null; then bash -c "$2"; else sh -c "$2"; fi
code=$?
[ "$3" != after ] || kill -9 -1 2>/dev/null
exit $code
