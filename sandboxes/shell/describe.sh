# Run after `set -- PATH...`. Prints a letter, a path and a NUL for each path that is there: d for a folder, else f.
# After a folder come its children, each with c, and the folder again with r if it is a git repository.
for path; do
    if [ -d "$path" ] && [ ! -L "$path" ]; then
        printf 'd%s\0' "$path"
        for child in "${path%/}"/* "${path%/}"/.[!.]*; do
            if [ -e "$child" ] || [ -L "$child" ]; then printf 'c%s\0' "$child"; fi
        done
    elif [ -e "$path" ] || [ -L "$path" ]; then
        printf 'f%s\0' "$path"
    fi
    [ ! -e "$path/.git" ] || printf 'r%s\0' "$path"
done
