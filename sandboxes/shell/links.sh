# Run after `set -- ROOT... -- LINK...`. Removes each link through which a test could be led to read its own data
# as the agent's answer, and prints the link's number. Only a link to kept work or to what the image gives every
# user stays. The second round catches links that led through one removed in the first.
roots=
while [ "$1" != -- ]; do roots="$roots$1
"; shift; done
shift
harmless() {
    [ -e "$1" ] && target=$(readlink -f "$1") || return 1
    case $target in
        /dev/null) return 0 ;;
        / | /logs | /logs/verifier* | /proc* | /dev* | /sys* | /tests* | /verifier*) return 1 ;;
    esac
    while IFS= read -r root; do
        case $target/ in "${root:-//}"/*) return 0 ;; esac
    done <<END
$roots
END
    # In an image of the test's own, any file may be its data.
    [ -z "$own_image" ] || return 1
    # Where the test ran once to install its tools, what it wrote then is its own data too.
    [ ! -e /.bench/tools/started ] || [ ! "$target" -nt /.bench/tools/started ] || return 1
    [ -z "$(find "$target" -prune \( ! -perm -004 -o -perm -002 \))" ] || return 1
    while target=${target%/*} && [ -n "$target" ]; do
        [ -z "$(find "$target" -prune ! -perm -001)" ] || return 1
    done
}
for round in 1 2; do
    number=0
    for link; do
        if [ -L "$link" ] && ! harmless "$link"; then rm -f "$link" && echo "$number"; fi
        number=$((number + 1))
    done
done
exit 0
