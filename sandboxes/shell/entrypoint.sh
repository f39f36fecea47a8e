# Run after `set -- FOLDER TENTHS PROGRAM...`. Starts the program in the background, and waits at most so many tenths
# of a second for it to end or for FOLDER/ready. If it has ended, this prints its output and exits as it did.
state=$1 tenths=$2
shift 2
{ "$@"; echo $? >"$state/exit"; } </dev/null >"$state/log" 2>&1 &
while [ ! -e "$state/ready" ] && [ ! -s "$state/exit" ] && [ $((tenths -= 1)) -ge 0 ]; do sleep 0.1; done
[ -s "$state/exit" ] || exit 0
cat "$state/log"
exit "$(cat "$state/exit")"
