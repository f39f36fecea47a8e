# Runs the command $2 in the folder $1. This shell stays as the leader of its process group.
cd "$1"
if command -v bash >/dev/null; then bash -c "$2"; else sh -c "$2"; fi
exit $?
