/* The calls that are one system call on a name. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/args.h"
#include "io/fs.h"

static int run_rename(FsOp *op) {
  return checked(rename(op->path, op->destination));
}

static int rename_path(lua_State *L) {
  static const FsCall call = {FS_KIND("rename"), .syscall = "rename", .path = ACCESS_CHANGE,
                              .destination = ACCESS_CHANGE, .run = run_rename};
  return fs_call(L, &call);
}

static int run_symlink(FsOp *op) {
  return checked(symlink(op->path, op->destination));
}

static int make_symlink(lua_State *L) {
  static const FsCall call = {FS_KIND("symlink"), .syscall = "symlink",
                              .destination = ACCESS_CHANGE, .run = run_symlink};
  return fs_call(L, &call);
}

static int keep_text(FsOp *op, const char *text, size_t length) {
  return buffer_append(&op->bytes, text, length) ? 0 : UV_ENOMEM;
}

static int run_realpath(FsOp *op) {
  char path[PATH_MAX];
  return realpath(op->path, path) ? keep_text(op, path, strlen(path)) : -errno;
}

static int real_path(lua_State *L) {
  static const FsCall call = {FS_KIND("realpath"), .syscall = "realpath", .path = ACCESS_READ,
                              .run = run_realpath, .push = fs_push_bytes};
  return fs_call(L, &call);
}

static int run_readlink(FsOp *op) {
  char target[PATH_MAX];
  ssize_t length = readlink(op->path, target, sizeof target);
  return length < 0 ? -errno : keep_text(op, target, (size_t)length);
}

static int read_link(lua_State *L) {
  static const FsCall call = {FS_KIND("readlink"), .syscall = "readlink", .path = ACCESS_READ,
                              .run = run_readlink, .push = fs_push_bytes};
  return fs_call(L, &call);
}

typedef struct ChmodOp {
  FsOp fs;
  mode_t mode;
} ChmodOp;

static int run_chmod(FsOp *op) {
  return checked(chmod(op->path, ((ChmodOp *)op)->mode));
}

/* Lua has no octal numbers, so "644" is a mode too. The type bits that `stat` gives are dropped. */
static mode_t check_mode(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TSTRING)
    return (mode_t)args_integer(L, index, 0, S_IFMT | ALLPERMS) & ALLPERMS;
  size_t length;
  const char *digits = lua_tolstring(L, index, &length);
  unsigned long mode = strtoul(digits, NULL, 8);
  if (length == 0 || strspn(digits, "01234567") != length || mode > ALLPERMS)
    args_raise(L, index, "octal digits such as \"644\" expected, got \"%s\"", digits);
  return (mode_t)mode;
}

static int change_mode(lua_State *L) {
  static const FsCall call = {FS_KIND("chmod"), sizeof(ChmodOp), "chmod", ACCESS_CHANGE,
                              .run = run_chmod};
  int callback = fs_callback(L, 2);
  ChmodOp *op = fs_op_new(L, &call);
  op->mode = check_mode(L, 2);
  return op_submit(L, &op->fs.op, callback);
}

typedef struct UtimeOp {
  FsOp fs;
  struct timespec times[2];
} UtimeOp;

static int run_utime(FsOp *op) {
  return checked(utimensat(AT_FDCWD, op->path, ((UtimeOp *)op)->times, 0));
}

static struct timespec check_time(lua_State *L, int index) {
  double ms = args_number(L, index);
  if (fabs(ms) > 0x1p53) args_raise(L, index, "time out of range");
  int64_t whole = (int64_t)ms - (ms < (double)(int64_t)ms);
  int64_t seconds = whole / 1000 - (whole % 1000 < 0);
  long fraction = (long)((ms - (double)whole) * 1e6);
  long nanoseconds =
      (long)(whole - seconds * 1000) * 1000000 + (fraction < 999999 ? fraction : 999999);
  return (struct timespec){seconds, nanoseconds};
}

static int set_times(lua_State *L) {
  static const FsCall call = {FS_KIND("utime"), sizeof(UtimeOp), "utime", ACCESS_CHANGE,
                              .run = run_utime};
  int callback = fs_callback(L, 3);
  UtimeOp *op = fs_op_new(L, &call);
  op->times[0] = check_time(L, 2);
  op->times[1] = check_time(L, 3);
  return op_submit(L, &op->fs.op, callback);
}

const luaL_Reg fs_name_functions[] = {{"rename", rename_path},
                                      {"symlink", make_symlink},
                                      {"realpath", real_path},
                                      {"readlink", read_link},
                                      {"chmod", change_mode},
                                      {"utime", set_times},
                                      {NULL, NULL}};
