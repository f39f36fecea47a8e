# Prints what the controller needs to know of an untouched image, one fact a line.
echo "workspace $(pwd -P)"
echo "path $PATH"
echo "libraries $LD_LIBRARY_PATH"
[ ! -f /tests/test.sh ] || echo "test"
while read -r key value _; do [ "$key" != MemTotal: ] || echo "memory $value"; done </proc/meminfo
while read -r key _; do [ "$key" != processor ] || echo "cpu"; done </proc/cpuinfo
case $(ldd --version 2>&1) in musl*) libc=musl ;; *) libc=glibc ;; esac
echo "platform $(uname -m) $libc"
find / -xdev -maxdepth 9 -type d \( -name site-packages -o -name dist-packages \) -prune -print 2>/dev/null |
    while IFS= read -r folder; do echo "site $folder"; done
IFS=:
for folder in $PATH; do
    for command in "$folder"/*; do [ -f "$command" ] && echo "command ${command##*/}"; done
done
exit 0
