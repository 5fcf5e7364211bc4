/* What the system knows about a file. */
#include "io/fs.h"

typedef struct StatOp {
  FsOp fs;
  uv_stat_t info;
} StatOp;

const char *fs_type_name(mode_t mode) {
  switch (mode & S_IFMT) {
  case S_IFREG: return "file";
  case S_IFDIR: return "directory";
  case S_IFLNK: return "link";
  case S_IFIFO: return "fifo";
  case S_IFSOCK: return "socket";
  case S_IFCHR: return "char";
  case S_IFBLK: return "block";
  default: return "unknown";
  }
}

/* With no callback, libuv makes the call on this thread and needs no loop. */
int fs_stat(const char *path, int fd, bool follows, uv_stat_t *info) {
  uv_fs_t request;
  int status = !path     ? uv_fs_fstat(NULL, &request, fd, NULL)
               : follows ? uv_fs_stat(NULL, &request, path, NULL)
                         : uv_fs_lstat(NULL, &request, path, NULL);
  if (status == 0) *info = request.statbuf;
  uv_fs_req_cleanup(&request);
  return status;
}

static void set_integer(lua_State *L, const char *name, uint64_t value) {
  lua_pushinteger(L, (lua_Integer)value);
  lua_setfield(L, -2, name);
}

static void set_time(lua_State *L, const char *name, uv_timespec_t time) {
  lua_pushnumber(L, (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6);
  lua_setfield(L, -2, name);
}

void fs_push_stat(lua_State *L, const uv_stat_t *info) {
  lua_createtable(L, 0, 15);
  lua_pushstring(L, fs_type_name((mode_t)info->st_mode));
  lua_setfield(L, -2, "type");
  set_integer(L, "size", info->st_size);
  set_integer(L, "mode", info->st_mode);
  set_integer(L, "uid", info->st_uid);
  set_integer(L, "gid", info->st_gid);
  set_integer(L, "nlink", info->st_nlink);
  set_integer(L, "ino", info->st_ino);
  set_integer(L, "dev", info->st_dev);
  set_integer(L, "rdev", info->st_rdev);
  set_integer(L, "blksize", info->st_blksize);
  set_integer(L, "blocks", info->st_blocks);
  set_time(L, "atime", info->st_atim);
  set_time(L, "mtime", info->st_mtim);
  set_time(L, "ctime", info->st_ctim);
  set_time(L, "birthtime", info->st_birthtim);
}

static int run_stat(FsOp *op) {
  return fs_stat(op->path, -1, true, &((StatOp *)op)->info);
}

static int run_lstat(FsOp *op) {
  return fs_stat(op->path, -1, false, &((StatOp *)op)->info);
}

static int push_info(lua_State *L, FsOp *op) {
  fs_push_stat(L, &((StatOp *)op)->info);
  return 1;
}

static int stat_path(lua_State *L) {
  static const FsCall call = {FS_KIND("stat"), sizeof(StatOp),  "stat",
                              ACCESS_READ,     .run = run_stat, .push = push_info};
  return fs_call(L, &call);
}

static int lstat_path(lua_State *L) {
  static const FsCall call = {FS_KIND("lstat"), sizeof(StatOp),   "lstat",
                              ACCESS_READ,      .run = run_lstat, .push = push_info};
  return fs_call(L, &call);
}

/* Any other error, such as a folder that may not be searched, leaves the question open. */
static int run_exists(FsOp *op) {
  struct stat info;
  int status = checked(stat(op->path, &info));
  if (status == 0) return true;
  bool leads_nowhere = status == UV_ENOENT || status == UV_ENOTDIR || status == UV_ELOOP;
  return leads_nowhere ? false : status;
}

static int push_answer(lua_State *L, FsOp *op) {
  lua_pushboolean(L, op->work.status);
  return 1;
}

static int exists(lua_State *L) {
  static const FsCall call = {FS_KIND("exists"), .syscall = "stat", .path = ACCESS_READ,
                              .run = run_exists, .push = push_answer};
  return fs_call(L, &call);
}

void fs_stat_open(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"stat", stat_path}, {"lstat", lstat_path}, {"exists", exists}, {NULL, NULL}};
  loop_set_functions(L, functions);
}
