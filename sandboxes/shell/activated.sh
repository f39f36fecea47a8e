# Prints the environment, an empty entry, and the environment of an interactive bash. Each entry ends in a NUL.
[ -f ~/.bashrc ] && command -v bash >/dev/null || exit 0
list='for name in $(compgen -e); do printf "%s=%s\0" "$name" "${!name}"; done >&3'
exec 3>&1 >/dev/null 2>&1
bash -c "$list"
printf '\0' >&3
bash -i +m -c "$list"
