// Which file a traced process means by a path, and what is known of that file.
#include "helper.h"
#include <sys/syscall.h>

enum { BUCKETS = 1 << 17, MAX_LINKS = 40, OPENAT2 = 437, NO_SYMLINKS = 4 };

static struct mark { struct mark *next; int marks; char path[]; } *table[BUCKETS];

static struct mark **slot(const char *path) {
    uint32_t hash = 2166136261u;
    for (const char *c = path; *c; c++) hash = (hash ^ (unsigned char)*c) * 16777619u;
    struct mark **found = &table[hash % BUCKETS];
    while (*found && strcmp((*found)->path, path)) found = &(*found)->next;
    return found;
}

// A path that is guarded stays so. Its other marks are replaced.
void set_marks(const char *path, int marks) {
    struct mark **found = slot(path);
    if (!*found && !(*found = calloc(1, sizeof **found + strlen(path) + 1))) exit(1);
    strcpy((*found)->path, path);
    (*found)->marks = marks == GUARDED ? (*found)->marks | GUARDED : ((*found)->marks & GUARDED) | marks;
}

int has_mark(const char *path, int mark) { return *slot(path) && (*slot(path))->marks & mark; }

void clear_marks(void) {
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        for (struct mark *first; (first = table[bucket]); free(first)) table[bucket] = first->next;
}

static int marks_of(char *path) {
    struct mark *own = *slot(path), *above;
    int marks = own ? own->marks : 0;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if ((above = *slot(path))) marks |= above->marks & (GUARDED | WORK_TREE);
    }
    return marks & HELD ? marks & (HELD | GUARDED) : marks & WORK_TREE ? marks | WORK : marks;
}

// Notes what a path under /proc reaches into. True if that is another process's memory or descriptor.
static int reaches_into(pid_t pid, struct place *found) {
    int owner, length = 0, thread_length = 0;
    if (sscanf(found->path, "/proc/%d/%n", &owner, &length) != 1 || !length) return 0;
    char *part = found->path + length;
    sscanf(part, "task/%*d/%n", &thread_length);
    part += thread_length;
    int is_descriptor = !strncmp(part, "fd/", 3), mode = found->stat.st_mode;
    if (!is_descriptor && strncmp(part, "map_files/", 10) && strcmp(part, "mem") && strcmp(part, "environ")) return 0;
    if (owner != pid && (owner = status_of(owner, "\nTgid:")) != pid) return found->foreign = owner, 1;
    if (is_descriptor) found->own_descriptor = (mode & S_IRUSR ? 1 : 0) + (mode & S_IWUSR ? 2 : 0);
    return 0;
}

// True if the kernel finds, in one call, that each folder of an absolute path is there and is no link. Before Linux
// 5.6 it never does.
static int has_plain_folders(const char *path) {
    static char folders[PATH_MAX + 1];
    struct { uint64_t flags, mode, resolve; } how = {O_PATH | O_DIRECTORY, 0, NO_SYMLINKS};
    if (*path != '/') return 0;
    snprintf(folders, sizeof folders, "%.*s", (int)(strrchr(path, '/') - path), path);
    int fd = syscall(OPENAT2, AT_FDCWD, folders, &how, sizeof how);
    return fd >= 0 && !close(fd);
}

// As the kernel would do it for that thread. `found->path` is empty where the path leads nowhere.
void resolve(pid_t pid, pid_t tid, int folder_fd, const char *path, int follow, struct place *found) {
    static char rest[MAX_LINKS * PATH_MAX + 2 * PATH_MAX], target[PATH_MAX];
    char *done = found->path, *next = rest + sizeof rest - strlen(path) - 1;
    ssize_t length = 0;
    strcpy(next, path);
    found->link[0] = found->marks = found->exists = found->link_is_last = found->foreign = found->own_descriptor = 0;
    if (*path != '/') {
        sprintf(target, folder_fd == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", tid, folder_fd);
        if ((length = readlink(target, done, PATH_MAX - 1)) <= 0 || *done != '/') goto nowhere;
        length -= length == 1;
    }
    done[length] = 0;
    int is_plain = has_plain_folders(path);
    for (int links = 0, is_own_input = 0; *(next += strspn(next, "/"));) {
        size_t size = strcspn(next, "/"), before = length;
        char *name = next;
        next += size;
        int is_last = !next[strspn(next, "/")];
        if (size == 1 && *name == '.') continue;
        if (size == 2 && !strncmp(name, "..", 2)) {
            if (length) done[length = strrchr(done, '/') - done] = 0;
            continue;
        }
        if (length + size + 2 > PATH_MAX) goto too_long;
        length += sprintf(done + length, "/%.*s", (int)size, name);
        if (is_plain && !links && !is_last && strncmp(done, "/proc/", 6)) continue;
        if (lstat(done, &found->stat)) {
            if (is_last) break;
            goto nowhere;
        }
        if (!strncmp(done, "/proc/", 6) && reaches_into(pid, found)) return;
        if (!is_last && !is_own_input) found->own_descriptor = 0;
        is_own_input = found->own_descriptor == 1;  // as /dev/stdin is, in whatever folder its file lies
        if (!S_ISLNK(found->stat.st_mode) || (!*next && !follow)) continue;
        ssize_t target_size = !strcmp(done, "/proc/self") ? sprintf(target, "%d", pid)
            : !strcmp(done, "/proc/thread-self") ? sprintf(target, "%d/task/%d", pid, tid)
            : readlink(done, target, PATH_MAX - 1);
        if (target_size <= 0 || ++links > MAX_LINKS) goto nowhere;
        if (marks_of(done) & WORK) strcpy(found->link, done), found->link_is_last |= is_last;
        memcpy(next -= target_size, target, target_size);
        done[length = *target == '/' ? 0 : before] = 0;
    }
    if (!length) strcpy(done, "/");
    found->exists = !lstat(done, &found->stat);
    found->marks = marks_of(done);
    return;
too_long:
    found->foreign = -1;  // the kernel could follow it further than we can, so it is refused
nowhere:
    *done = 0;
}
