# A sandbox's first process, which nothing in the sandbox can signal. Once a second it reaps orphans and counts threads,
# without forking. Above $1 of them it ends the sandbox with the status $2, since a pod cannot ask for a process limit.
most=$1 status=$2
trap '' HUP INT QUIT TERM
trap : CHLD # so that an orphan's end cuts the read short
/.sandbox/busybox mkfifo /dev/silence && exec <>/dev/silence && /.sandbox/busybox rm /dev/silence || exit 1
exec >/dev/null 2>&1
while :; do
    read -r -t 1 _
    jobs
    set -- /proc/[0-9]*/task/*
    [ $# -le "$most" ] || exit "$status"
done
