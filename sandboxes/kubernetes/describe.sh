# Runs as an image's own user, in its own folder. Prints the machine, the user, the folder, the user's home and the
# environment, each ended by a NUL.
busybox=/.sandbox/busybox
uid=$($busybox id -u)
home=$($busybox awk -F: -v uid="$uid" '$3 == uid { print $6; exit }' /etc/passwd 2>/dev/null)
printf '%s\0' "$($busybox uname -m)" "$uid:$($busybox id -g)" "$(pwd -P)" "${home:-/}"
$busybox cat /proc/$$/environ
