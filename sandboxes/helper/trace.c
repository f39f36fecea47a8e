// Running a command with every process that it starts under ptrace. A seccomp filter stops them only at the calls that
// calls.c watches.
#include "helper.h"
#include <dirent.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

enum {
    MAX_TASKS = 8192,
    GET_CALL = 0x420e, ENTRY = 1, EXIT = 2, FILTERED = 3,  // PTRACE_GET_SYSCALL_INFO, which older C libraries lack
    OPTIONS = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
              PTRACE_O_TRACEEXEC | PTRACE_O_TRACESECCOMP | PTRACE_O_EXITKILL,
};
struct call_info { uint8_t stop; uint32_t arch; uint64_t pointers[2], number_or_result, arguments[6], filter_data; };

static struct task tasks[MAX_TASKS];
static int task_count;
struct timespec command_began;

static struct task *find(pid_t tid) {
    for (int i = 0; i < task_count; i++)
        if (tasks[i].tid == tid) return &tasks[i];
    return NULL;
}

static struct task *find_or_add(pid_t tid) {
    struct task *found = find(tid);
    if (found) return found;
    if (task_count == MAX_TASKS) exit(1);
    tasks[task_count] = (struct task){.tid = tid};
    return &tasks[task_count++];
}

static void forget(pid_t tid) {
    struct task *task = find(tid);
    if (!task) return;
    if (task->process && !--task->process->tasks) free(task->process);
    free(task->opening), free(task->postponed);
    *task = tasks[--task_count];
}

static void join(struct task *task, struct process *process) { (task->process = process)->tasks++; }

static struct process *new_process(pid_t pid, int touched) {
    struct process *process = malloc(sizeof *process);
    *process = (struct process){.pid = pid, .touched = touched};
    return process;
}

// A process that was there before has no filter, so it stops at every call.
static void resume(struct task *task, int signal) {
    ptrace(task->seized || task->opening || task->holds_sealed ? PTRACE_SYSCALL : PTRACE_CONT, task->tid, 0, signal);
}

// Before a program's first call, points one more of its descriptors for a sealed file at another of its streams.
static void take_descriptor(struct task *task, uint32_t arch) {
    int fd = sealed_descriptor(task->tid), other = 2;
    while (other >= 0 && leads_to_sealed(task->tid, other)) other--;
    if (fd < 0) task->holds_sealed = 0;
    else if (other < 0) kill(task->tid, SIGKILL);
    else task->postponed = duplicate_instead(task->tid, arch, other, fd);
}

static void on_call(struct task *task) {
    struct call_info call = {0};
    ptrace(GET_CALL, task->tid, sizeof call, &call);
    int fd = call.number_or_result, error;
    if (call.stop == EXIT && task->postponed) {
        repeat_call(task->tid, task->postponed), task->postponed = NULL;
        if (fd < 0) kill(task->tid, SIGKILL);
    }
    if (call.stop == ENTRY && task->holds_sealed) return take_descriptor(task, call.arch);
    if (call.stop == EXIT && task->opening && fd >= 0 && !check_opened(task, fd)) kill(task->tid, SIGKILL);
    free(task->opening);
    task->opening = NULL;
    if (call.stop != ENTRY && call.stop != FILTERED) return;
    if ((error = check_call(task, call.arch, call.number_or_result, call.arguments))) fail_call(task->tid, error);
}

// A new task stays stopped until its parent's event has said whose it is.
static void on_birth(struct task *parent, pid_t tid) {
    int was_waiting = !!find(tid);
    check_input(parent->process);
    struct task *child = find_or_add(tid);
    int is_thread = status_of(tid, "\nTgid:") == parent->process->pid;
    join(child, is_thread ? parent->process : new_process(tid, parent->process->touched));
    child->seized = parent->seized;
    if (!is_thread) send_fields('f', "%d%c%d%c", parent->process->pid, 0, tid, 0);
    if (was_waiting) resume(child, 0);
}

static void on_stop(pid_t tid, int status) {
    struct task *task = find_or_add(tid);
    int signal = WSTOPSIG(status), event = status >> 16;
    unsigned long other = 0;
    if (!task->process) return;
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {  // stopped by job control, until it is continued
        ptrace(PTRACE_LISTEN, tid, 0, 0);
        return;
    }
    if (event == PTRACE_EVENT_SECCOMP || signal == (SIGTRAP | 0x80)) on_call(task), signal = 0;
    else if (event && event != PTRACE_EVENT_STOP) ptrace(PTRACE_GETEVENTMSG, tid, 0, &other);
    if (event == PTRACE_EVENT_EXEC) {
        if ((pid_t)other != tid) forget(other);
        report_program(task = find(tid));
    } else if (other) on_birth(task, other);
    resume(task, event ? 0 : signal);
}

// Every process but the first and this one. Gives how many there are.
int each_process(void (*visit)(pid_t)) {
    int count = 0;
    DIR *all = opendir("/proc");
    for (struct dirent *entry; all && (entry = readdir(all));) {
        pid_t pid = atoi(entry->d_name);
        if (pid > 1 && pid != getpid()) visit(pid), count++;
    }
    if (all) closedir(all);
    return count;
}

static int look_again, escaped;

static void seize(pid_t pid) {
    if (getsid(pid) == getsid(1)) return;
    char path[64];
    sprintf(path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    struct process *process = find(pid) ? find(pid)->process : NULL;
    for (struct dirent *entry; threads && (entry = readdir(threads));) {
        pid_t tid = atoi(entry->d_name);
        if (!tid || find(tid) || status_of(tid, "\nVmSize:") < 0) continue;
        pid_t tracer = status_of(tid, "\nTracerPid:");
        if (tracer == getpid()) continue;  // just born to one that is seized
        if (tracer > 1 && !kill(tracer, SIGKILL)) {  // a thread can have only one tracer
            look_again = 1;
            continue;
        }
        if (ptrace(PTRACE_SEIZE, tid, 0, OPTIONS & ~PTRACE_O_EXITKILL)) {  // a task's next step may need it
            escaped |= status_of(tid, "\nVmSize:") >= 0;  // unless it has just ended
            continue;
        }
        ptrace(PTRACE_INTERRUPT, tid, 0, 0);
        struct task *task = find_or_add(tid);
        join(task, process = process ? process : new_process(pid, 1));
        task->seized = look_again = 1;
    }
    if (threads) closedir(threads);
}

// What the agent left running is the work's too. It stands still whenever no command runs.
void seize_others(void) {
    do look_again = escaped = 0, each_process(seize);
    while (look_again);
    send_fields('.', "%d%c", !escaped, 0);
}

// By Docker's rules for USER[:GROUP]. Not getpwnam(), which in a static program loads the image's libraries.
static int become(char *wanted) {
    char *group_name = strchr(wanted, ':'), *end;
    if (group_name) *group_name++ = 0;
    long uid = strtol(wanted, &end, 10), gid = 0;
    int is_number = !*end;
    struct passwd *account = NULL;
    FILE *file = fopen("/etc/passwd", "re");
    while (file && (account = fgetpwent(file)))
        if (is_number ? account->pw_uid == uid : !strcmp(account->pw_name, wanted)) break;
    if (!account && !is_number) return -1;
    if (account) uid = account->pw_uid, gid = account->pw_gid;
    setenv("HOME", account ? account->pw_dir : "/", 0);
    if (group_name) gid = strtol(group_name, &end, 10);
    gid_t groups[256];
    int count = 0;
    file = fopen("/etc/group", "re");
    for (struct group *group; file && (group = fgetgrent(file));) {
        if (group_name && !strcmp(group->gr_name, group_name)) gid = group->gr_gid;
        for (char **member = group->gr_mem; account && !group_name && *member && count < 256; member++)
            if (!strcmp(*member, account->pw_name)) groups[count++] = group->gr_gid;
    }
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[2];
    syscall(SYS_capget, &header, held);
    uint32_t kept = ~(1 << CAP_SYS_PTRACE | 1 << CAP_SYS_CHROOT);
    held[0].effective &= kept, held[0].permitted &= kept, held[0].inheritable &= kept;
    return fchown(1, uid, gid) || fchown(2, uid, gid) || syscall(SYS_capset, &header, held) ||
        setgroups(count, groups) || setgid(gid) || setuid(uid);
}

static void start(struct frame *request, int go) {
    char *user = field(request), *folder = field(request), *words[64] = {"sh"}, traced = 0;
    for (int i = 1, count = number(request); i <= count; i++) words[i] = field(request);
    clearenv();
    for (char *variable; (variable = field(request));) putenv(variable);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    umask(022);
    setsid();
    prctl(PR_SET_DUMPABLE, 1);
    if (write(go, "", 1) != 1 || read(go, &traced, 1) != 1) _exit(126);
    if (become(user)) dprintf(2, "the image has no user %s\n", user), _exit(126);
    if (chdir(folder)) dprintf(2, "%s: %s\n", folder, strerror(errno));
    if (traced && install_filter()) _exit(126);
    execv(words[1], words + 1);
    if (errno == ENOEXEC || !strcmp(words[1], "bash")) {  // with no #! line, as a shell would
        char **rest = errno == ENOEXEC ? words : words + 1;
        *rest = "bash", execvp(*rest, rest);
        *rest = "sh", execvp(*rest, rest);
    }
    dprintf(2, "%s: %s\n", words[1], strerror(errno));
    _exit(127);
}

// Needs Linux 5.3, and an engine that allows ptrace and seccomp.
static int attach(pid_t child) {
    int status;
    struct call_info call;
    pid_t trial = fork();
    if (!trial) _exit(install_filter());
    if (waitpid(trial, &status, 0) < 0 || status || ptrace(PTRACE_SEIZE, child, 0, OPTIONS)) return 0;
    ptrace(PTRACE_INTERRUPT, child, 0, 0);
    waitpid(child, &status, __WALL);
    int works = ptrace(GET_CALL, child, sizeof call, &call) > 0;
    ptrace(works ? PTRACE_CONT : PTRACE_DETACH, child, 0, 0);
    return works;
}

static long long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static ssize_t forward(int fd, char type) {
    static char output[1 << 16];
    ssize_t size = read(fd, output, sizeof output);
    if (size > 0) send_bytes(type, output, size);
    return size;
}

static void end_own_tasks(void) {
    for (int left = 1, status; left;) {
        for (int i = left = 0; i < task_count; i++)
            if (!tasks[i].seized) kill(tasks[i].tid, SIGKILL), left = 1;
        pid_t tid = left ? waitpid(-1, &status, __WALL) : 0;
        if (tid < 0) task_count = 0;
        else if (tid && WIFSTOPPED(status)) on_stop(tid, status);
        else if (tid) forget(tid);
    }
}

static pid_t session;

// A program such as `timeout` leaves the command's process group.
static void end_if_in_session(pid_t pid) {
    pid_t group = getpgid(pid);
    if (group > 1 && getsid(pid) == session) kill(-group, SIGKILL);
}

// Fields: whether to trace, whether errors go with the output, whether to spare, milliseconds, the most output, a file
// for the input, the user, the folder, how many words, the words and the environment. When the command ends, so does
// all it started, unless that is spared. It is spared only if the command is not traced and ends by itself.
void run(struct frame *request) {
    int wants_trace = number(request), merge = number(request), spares = number(request);
    int output[2], errors[2], go[2], code = -1, status;
    long long deadline = milliseconds() + number(request), room = number(request);
    char *input = field(request), traced = 0;
    clock_gettime(CLOCK_REALTIME, &command_began);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    if (pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, go))
        exit(1);
    pid_t child = fork();
    if (child < 0) exit(1);
    if (!child) {
        dup2(open(input, O_RDONLY | O_CLOEXEC), 0), dup2(output[1], 1), dup2(merge ? output[1] : errors[1], 2);
        start(request, go[1]);
    }
    close(output[1]), close(errors[1]), close(go[1]);
    if (read(go[0], &traced, 1) == 1 && (traced = wants_trace && attach(child))) {
        join(find_or_add(child), new_process(child, 0));
        send_fields('f', "0%c%d%c", 0, child, 0);
    }
    write_all(go[0], &traced, 1);
    close(go[0]);
    fcntl(output[0], F_SETFL, O_NONBLOCK), fcntl(errors[0], F_SETFL, O_NONBLOCK);
    int signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    struct pollfd watched[] = {{output[0], POLLIN}, {errors[0], POLLIN}, {0, POLLIN}, {signals, POLLIN},
                               {sealed_events, POLLIN}};
    struct signalfd_siginfo ignored;
    for (long long left; code < 0 && room >= 0 && (left = deadline - milliseconds()) > 0;) {
        pid_t tid = 0;
        for (int turns = 64; turns-- && code < 0 && (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
            if (WIFSTOPPED(status)) on_stop(tid, status);
            else forget(tid);
            if (tid == child && !WIFSTOPPED(status))
                code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        }
        if (!poll(watched, 5, tid > 0 || code >= 0 ? 0 : left < 200 ? left : 200)) flush();
        if (watched[2].revents) exit(1);  // the controller has gone
        if (watched[3].revents) (void)!read(signals, &ignored, sizeof ignored);
        if (watched[4].revents) report_sealed();
        for (int i = 0; i < 2; i++) {
            ssize_t size = watched[i].revents ? forward(watched[i].fd, "oe"[i]) : -1;
            if (!size) watched[i].fd = -1;
            room -= size > 0 ? size : 0;
        }
    }
    if (traced) end_own_tasks();
    else if (!spares) kill(-child, SIGKILL);
    else if (code < 0) session = child, each_process(end_if_in_session);
    for (int turns = 32; turns-- && (forward(output[0], 'o') > 0) | (forward(errors[0], 'e') > 0);) {}
    close(output[0]), close(errors[0]), close(signals);
    unseal();
    clear_marks();
    send_fields('.', "%d%c%d%c%d%c", code, 0, room < 0, 0, traced, 0);
}
