# Kills the foreground of the command that has the tag $1, and leaves what it has put in the background. A shell's `&`
# and nohup mark such a process, by making it ignore a signal that its parent heeds. Only builtins are used.
describe() {
    parent=0 ignored=0
    while read -r key value _; do
        case $key in
            PPid:) parent=$value ;;
            SigIgn:) ignored=$((0x${value#"${value%?}"} & 7)) && break ;;
        esac
    done <"/proc/$1/status"
}
exec 2>/dev/null
leader=
for process in /proc/[0-9]*; do
    describe "${process#/proc/}"
    [ "$parent" = 0 ] && while IFS= read -r line || [ -n "$line" ]; do
        case $line in *"BENCH_COMMAND=$1"*) leader=${process#/proc/} && break 2 ;; esac
    done <"$process/environ"
    line=
done
[ -n "$leader" ] || exit 0
# Each is stopped first, so that no child of it is orphaned before it has been seen.
doomed=' '
for round in 1 2 3 4 5 6 7 8 9 10; do
    before=$doomed
    for process in /proc/[0-9]*; do
        pid=${process#/proc/}
        case $doomed in *" $pid "*) continue ;; esac
        describe "$pid"
        if [ "$parent" != "$leader" ]; then
            case $doomed in *" $parent "*) own=$ignored ;; *) continue ;; esac
            describe "$parent"
            [ $((own & ~ignored)) = 0 ] || continue
        fi
        kill -STOP "$pid"
        doomed="$doomed$pid "
    done
    [ "$doomed" != "$before" ] || break
done
kill -9 $doomed
exit 0
