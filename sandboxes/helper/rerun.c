// A reviewer's `rerun` and `browse`. Each hands its name, words and input to the helper, which passes them on.
#include "helper.h"
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MAX_REQUEST = 1 << 24 };

static const struct sockaddr_un ADDRESS = {AF_UNIX, "\0bench-rerun"};
static int listener = -1, caller = -1;

// The first request only opens the socket. Each later one is answered with a caller's count of words, words and input.
void await_rerun(struct frame *request) {
    (void)request;
    if (listener < 0) {
        listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (bind(listener, (const void *)&ADDRESS, sizeof ADDRESS) || listen(listener, 64)) exit(1);
        return send_bytes('.', "", 0);
    }
    struct pollfd watched[] = {{0, POLLIN}, {listener, POLLIN}};
    if (poll(watched, 2, -1) < 0 || watched[0].revents) exit(0);
    static char text[MAX_REQUEST];
    size_t size = 0;
    caller = accept(listener, NULL, NULL);
    for (ssize_t more; (more = read(caller, text + size, sizeof text - size)) > 0;) size += more;
    send_bytes('.', text, size);
}

// The body goes to the caller as it is: frames of output and of errors, and then one with the exit status.
void answer_rerun(struct frame *request) {
    write_all(caller, request->body, request->size);
    close(caller);
}

int ask_rerun(int count, char **words) {
    int helper = socket(AF_UNIX, SOCK_STREAM, 0);
    char text[1 << 16];
    struct stat input;
    int takes_input = !strcmp(words[0] = basename(words[0]), "rerun");
    if (count == 1 && takes_input) return dprintf(2, "usage: rerun COMMAND [ARGUMENT...]\n"), 2;
    if (connect(helper, (const void *)&ADDRESS, sizeof ADDRESS))
        return dprintf(2, "%s: this review does not offer that command\n", words[0]), 125;
    write_all(helper, text, 1 + sprintf(text, "%d", count));
    for (int i = 0; i < count; i++) write_all(helper, words[i], strlen(words[i]) + 1);
    if (takes_input && !fstat(0, &input) && (S_ISFIFO(input.st_mode) || S_ISREG(input.st_mode)))
        for (ssize_t size; (size = read(0, text, sizeof text)) > 0;) write_all(helper, text, size);
    shutdown(helper, SHUT_WR);
    dup2(helper, 0);
    for (struct frame frame = {0}; read_frame(&frame);) {
        if (frame.type == '.') return number(&frame);
        write_all(frame.type == 'o' ? 1 : 2, frame.body, frame.size);
    }
    return 125;
}
