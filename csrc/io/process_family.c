#include "io/process_family.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROC_PATH_SIZE = 64, STAT_SIZE = 1024, STATE_FIELD = 3, START_FIELD = 22 };

/* A pid may be given out again, but not with the same time of birth. */
typedef struct Member {
  pid_t pid;
  long long birth;
} Member;

static size_t count_of(const Family *family) {
  return buffer_length(&family->members) / sizeof(Member);
}

static Member member_at(const Family *family, size_t index) {
  Member member;
  memcpy(&member, buffer_bytes(&family->members) + index * sizeof member, sizeof member);
  return member;
}

/* Gives -1 for a process that has ended, even if it has yet to be reaped. */
static long long birth_of(pid_t pid) {
  char path[PROC_PATH_SIZE], text[STAT_SIZE];
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  FILE *file = fopen(path, "re");
  if (!file) return -1;
  text[fread(text, 1, sizeof text - 1, file)] = '\0';
  fclose(file);
  const char *field = strrchr(text, ')');
  if (!field || strncmp(field, ") Z", strlen(") Z")) == 0) return -1;
  for (int i = STATE_FIELD; field && i <= START_FIELD; i++) field = strchr(field + 1, ' ');
  return field ? strtoll(field, NULL, 10) : -1;
}

static bool is_alive(Member member) {
  return birth_of(member.pid) == member.birth;
}

void family_add(Family *family, pid_t pid) {
  Member member = {pid, birth_of(pid)};
  if (member.birth < 0) return;
  for (size_t i = 0; i < count_of(family); i++)
    if (member_at(family, i).pid == pid && member_at(family, i).birth == member.birth) return;
  buffer_append(&family->members, &member, sizeof member);
}

/* The next entry that is a number, or 0 at the end. */
static pid_t next_pid(DIR *folder) {
  for (const struct dirent *entry; (entry = readdir(folder));) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid > 0) return pid;
  }
  return 0;
}

static bool writes_to(pid_t pid, int fd, const struct stat *pipe) {
  char path[PROC_PATH_SIZE];
  struct stat info;
  snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
  return stat(path, &info) == 0 && info.st_dev == pipe->st_dev && info.st_ino == pipe->st_ino;
}

void family_add_writers(Family *family, int fd) {
  struct pollfd watched = {.fd = fd};
  struct stat pipe;
  bool has_writers = poll(&watched, 1, 0) == 0;
  DIR *processes = has_writers && fstat(fd, &pipe) == 0 ? opendir("/proc") : NULL;
  if (!processes) return;
  pid_t group = getpgrp();
  for (pid_t pid; (pid = next_pid(processes));)
    if (getpgid(pid) == group &&
        (writes_to(pid, STDOUT_FILENO, &pipe) || writes_to(pid, STDERR_FILENO, &pipe)))
      family_add(family, pid);
  closedir(processes);
}

static void add_children_of_thread(Family *family, pid_t pid, pid_t thread) {
  char path[PROC_PATH_SIZE], word[16];
  snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, thread);
  FILE *file = fopen(path, "re");
  if (!file) return;
  while (fscanf(file, "%15s", word) == 1) family_add(family, (pid_t)strtol(word, NULL, 10));
  fclose(file);
}

static void add_children(Family *family, pid_t pid) {
  char path[PROC_PATH_SIZE];
  snprintf(path, sizeof path, "/proc/%d/task", pid);
  DIR *threads = opendir(path);
  if (!threads) return;
  for (pid_t thread; (thread = next_pid(threads));) add_children_of_thread(family, pid, thread);
  closedir(threads);
}

/* Each is stopped before its children are listed, so that it starts no more behind our back. They
 * go on again youngest first, so no parent sees a child stopped. */
void family_signal(Family *family, int number) {
  for (size_t i = 0; i < count_of(family); i++) {
    Member member = member_at(family, i);
    if (is_alive(member) && kill(member.pid, SIGSTOP) == 0) add_children(family, member.pid);
  }
  for (size_t i = count_of(family); i-- > 0;) {
    Member member = member_at(family, i);
    if (is_alive(member) && kill(member.pid, number) == 0) kill(member.pid, SIGCONT);
  }
}

bool family_has_ended(Family *family) {
  while (count_of(family) > 0 && !is_alive(member_at(family, 0)))
    buffer_consume(&family->members, sizeof(Member));
  return count_of(family) == 0;
}

void family_free(Family *family) {
  buffer_free(&family->members);
}
