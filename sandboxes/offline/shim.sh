#!/bin/sh
# Stands in front of the programs with which tests fetch their tools. While the test's image is built it records each
# fetch that succeeds. In a sealed test it replays exactly those, and leaves every other call to the real program.
tools=/.bench/tools name=${0##*/}

find_real() {
    IFS=:
    for folder in $PATH; do
        [ "$folder" = $tools/bin ] || [ ! -x "$folder/$1" ] || { unset IFS; real=$folder/$1; return; }
    done
    unset IFS
    return 1
}
link_shims() { # only for programs that are there, so that `command -v curl` stays true to the image
    for program in apt-get apt apk dnf yum microdnf zypper curl wget git; do
        ! find_real $program || [ -L $tools/bin/$program ] || ln -s ../shim.sh $tools/bin/$program
    done
}
[ "$name" != shim.sh ] || { link_shims; exit; }
find_real "$name" || { echo "$name: command not found" >&2; exit 127; }

# What the call fetches, and the file or folder that it writes. That may have a new name each time, so it is no part
# of the key.
fetches= url= out= into= key=$name before=
for word; do
    case $name:$before:$word in
        curl:-o:* | curl:-[!-]*o:* | curl:--output:* | wget:-O:* | wget:-[!-]*O:* | wget:--output-document:*) out=$word ;;
        wget:*:--output-document=*) out=${word#*=} ;;
        wget:*:-O?* | wget:*:-qO?*) out=${word#*O} ;;
        wget:-P:* | curl:--output-dir:*) into=$word/ ;;
        git:http*://*:[!-]*) out=$word ;;
        *) key="$key $word" ;;
    esac
    case $word in http://* | https://*) url=$word ;; esac
    case $name:$word in
        curl:http*://* | wget:http*://* | git:clone) fetches=yes ;;
        curl:-O | curl:-[!-]*O | curl:-O[!-]* | curl:--remote-name) out=${out:-//} ;;
        curl:-[dFTX]* | curl:--data* | curl:--form* | curl:--json | curl:--upload* | curl:--request | wget:--post*)
            exec "$real" "$@" ;; # the answer depends on what is sent, which may be the agent's
        curl:* | wget:* | git:*) ;;
        *:update | *:install | *:add | *:upgrade | *:refresh | *:makecache) fetches=yes ;;
        *:./* | *:/*) exec "$real" "$@" ;; # a package in a file, which may be the agent's
    esac
    before=${word%%:*}
    case $word in http*://*) before=${word%%:*}:// ;; esac
done
case $name in
    curl | wget | git)
        host=${url#*://} file=${url%%\?*}
        host=${host%%[:/]*} file=${file##*/}
        case $host in "" | localhost | 127.* | 0.0.0.0 | \[*) fetches= ;; esac
        [ -z "$fetches" ] || ! grep -qwF "$host" /etc/hosts || fetches=
        case $name:$out in curl:// | wget:) out=$file ;; git:) out=${file%.git} ;; *:- | *:/dev/*) out= ;; esac
        out=${out:+$into$out}
esac
[ -n "$fetches" ] || exec "$real" "$@"
record=$tools/recorded/$(printf %s "$key" | cksum | tr ' ' -)

if [ -n "$BENCH_RECORD" ]; then
    mkdir -p -m 700 $tools/recorded
    BENCH_RECORD= "$real" "$@" >"$record.$$"
    code=$?
    cat "$record.$$"
    if [ $code = 0 ] && [ ! -e "$record.stdout" ] && { [ -z "$out" ] || cp -a "$out" "$record.out"; }; then
        mv "$record.$$" "$record.stdout"
    fi
    link_shims
    exit $code
fi
if [ -e "$record.stdout" ]; then
    if [ -d "$record.out" ]; then
        mkdir -p "$out" && cp -a "$record.out/." "$out"
    elif [ -n "$out" ]; then
        mkdir -p "$(dirname "$out")" && cat "$record.out" >"$out"
    fi || exit
    exec cat "$record.stdout"
fi
"$real" "$@" && exit
code=$?
[ -z "$BENCH_MISSES" ] || echo "not available offline: $name $*" >>"$BENCH_MISSES"
exit $code
