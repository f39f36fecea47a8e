# Run after `set -- USER[:GROUP] NAME=VALUE... PROGRAM ARGUMENT...`. A pod's exec takes no user and no environment,
# so this gives the program both, by Docker's rules. It forks nothing: the program stays the leader of its group.
busybox=/.sandbox/busybox wanted=$1
shift
user=${wanted%%:*} && group=${wanted#"$user"} && group=${group#:}
account= uid=$user gid=0 home=/
[ ! -f /etc/passwd ] || while IFS=: read -r name _ number primary _ folder _ || [ -n "$name" ]; do
    case $user in "$name" | "$number") account=$name uid=$number gid=$primary home=$folder && break ;; esac
done </etc/passwd
gid=${group:-$gid}
[ -z "$group" ] || [ ! -f /etc/group ] || while IFS=: read -r name _ number _ || [ -n "$name" ]; do
    case $group in "$name") gid=$number && break ;; esac
done </etc/group
case $uid$gid in *[!0-9]*) echo "the image has no user $wanted" >&2 && exit 126 ;; esac

set -- env -i "HOME=$home" "$@"
# su also gives the account's other groups.
[ -z "$account" ] || [ -n "$group" ] || exec $busybox su -m -s $busybox -- "$account" "$@"
exec $busybox nsenter -F -S "$uid" -G "$gid" -- $busybox "$@"
