// Frames on standard input and output, and small things that every part needs.
#include "helper.h"
#include <stdarg.h>

static char waiting[1 << 17];
static size_t waiting_size;

int write_all(int fd, const void *data, size_t size) {
    for (ssize_t done; size; data = (const char *)data + done, size -= done)
        if ((done = write(fd, data, size)) < 0) return -1;
    return 0;
}

void flush(void) {
    if (write_all(1, waiting, waiting_size)) exit(1);
    waiting_size = 0;
}

static void put(const void *data, size_t size) {
    if (waiting_size + size > sizeof waiting) flush();
    if (size > sizeof waiting) {
        if (write_all(1, data, size)) exit(1);
        return;
    }
    memcpy(waiting + waiting_size, data, size);
    waiting_size += size;
}

void send_bytes(char type, const void *body, size_t size) {
    unsigned char head[5] = {type, size, size >> 8, size >> 16, size >> 24};
    put(head, sizeof head);
    put(body, size);
}

// In `format`, each field ends in %c, for which the caller gives 0.
void send_fields(char type, const char *format, ...) {
    static char body[3 * PATH_MAX];
    va_list values;
    va_start(values, format);
    size_t size = vsnprintf(body, sizeof body, format, values);
    va_end(values);
    send_bytes(type, body, size < sizeof body ? size : sizeof body - 1);
}

// Reads no further than the frame, so that poll() can tell whether the controller has gone.
static int take(void *into, size_t size) {
    for (ssize_t done; size; into = (char *)into + done, size -= done)
        if ((done = read(0, into, size)) <= 0) return 0;
    return 1;
}

int read_frame(struct frame *frame) {
    unsigned char head[5];
    if (!take(head, sizeof head)) return 0;
    frame->type = head[0];
    frame->size = head[1] | head[2] << 8 | head[3] << 16 | (uint32_t)head[4] << 24;
    frame->next = frame->body = realloc(frame->body, frame->size + 1);
    if (!frame->body) return 0;
    frame->body[frame->size] = 0;
    return take(frame->body, frame->size);
}

char *field(struct frame *frame) {
    char *found = frame->next;
    if (found >= frame->body + frame->size) return NULL;
    frame->next += strlen(found) + 1;
    return found;
}

long long number(struct frame *frame) { return atoll(field(frame)); }

size_t slurp(const char *path, char *into, size_t room) {
    size_t size = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    for (ssize_t done; fd >= 0 && (done = read(fd, into + size, room - 1 - size)) > 0;) size += done;
    close(fd);
    into[size] = 0;
    return size;
}

// A number in /proc/PID/status, or -1. `key` starts with a line break.
long status_of(pid_t pid, const char *key) {
    char path[64], text[4096];
    sprintf(path, "/proc/%d/status", pid);
    slurp(path, text, sizeof text);
    char *found = strstr(text, key);
    return found ? atol(found + strlen(key)) : -1;
}

int starts_with(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}
