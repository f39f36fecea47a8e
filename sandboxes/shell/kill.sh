# Kills each process that has the tag $1 in its environment, and the group that it leads.
# Only builtins are used, since the process table may be full and the tools replaced.
for round in 1 2 3 4 5; do
    found=
    for process in /proc/[0-9]*; do
        while IFS= read -r line || [ -n "$line" ]; do
            case $line in *"BENCH_COMMAND=$1"*)
                kill -9 "-${process#/proc/}"
                kill -9 "${process#/proc/}"
                found=yes
                break
            esac
        done <"$process/environ"
        line=
    done
    [ -n "$found" ] || break
done 2>/dev/null
exit 0
