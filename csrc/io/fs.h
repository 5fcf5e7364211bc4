/* The one-shot calls of tide.fs. Each is a single piece of work on the pool, ordered by its paths.
 */
#ifndef TIDE_FS_H
#define TIDE_FS_H

#include "core/op.h"
#include "io/blocking.h"
#include "io/buffer.h"

/* The most that one call reads into a string, so that an endless device cannot use up memory. */
#define FS_LARGEST_READ ((size_t)1 << 31)

typedef struct FsOp FsOp;

typedef struct FsCall {
  OpKind kind;         /* FS_KIND(name) */
  size_t size;         /* of the operation, if it has more fields than an FsOp */
  const char *syscall; /* as an error names it */
  Access path, destination;
  /* Runs on the pool, so it may not touch Lua. Returns a libuv error code, or 0 or more. */
  int (*run)(FsOp *op);
  /* Pushes the results of a call that went well, and returns how many. NULL if it has none. */
  int (*push)(lua_State *L, FsOp *op);
  /* Gives back what `run` acquired and `push` did not take. May be NULL. */
  void (*discard)(FsOp *op);
} FsCall;

struct FsOp {
  Op op;
  Work work;
  const char *path, *destination; /* copies; the second may be NULL */
  const char *key;                /* of `path` */
  const char *syscall;            /* `run` may name another for its error, and likewise the path */
  Buffer bytes;                   /* for `run` to use; freed with the operation */
};

#define FS_KIND(name)                                                                              \
  { name, fs_start, fs_abort, fs_push_result, fs_discard, .on_thread = true, .is_labelled = true }

void fs_start(Op *op);
Abort fs_abort(Op *op);
int fs_push_result(lua_State *L, Op *base);
void fs_discard(Op *base);

/* The index of the callback that may follow `count` arguments, or 0. Raises if something else is
 * there, such as options that the call does not have. */
int fs_callback(lua_State *L, int count);
/* Makes the operation for a call whose first argument is a path, as is the second if `call` has a
 * destination. */
void *fs_op_new(lua_State *L, const FsCall *call);
/* All of a call that takes nothing but its paths. */
int fs_call(lua_State *L, const FsCall *call);
/* A `push` that gives `op->bytes` as a string. */
int fs_push_bytes(lua_State *L, FsOp *op);

/* Whether it is a name that new content has until it is whole. */
bool fs_is_temporary_name(const char *name);
/* The names in a folder. Each is a byte that holds its DT_ type, then the name, then a NUL. */
int fs_list(Work *work, int folder, Buffer *names);
/* "file", "directory" and so on, for the type bits of a mode. */
const char *fs_type_name(mode_t mode);
/* Fills `info` for `path` or, if that is NULL, for `fd`. */
int fs_stat(const char *path, int fd, bool follows, uv_stat_t *info);
void fs_push_stat(lua_State *L, const uv_stat_t *info);

extern const luaL_Reg fs_folder_functions[], fs_name_functions[], fs_read_functions[],
    fs_remove_functions[], fs_write_functions[];
/* Adds its functions to the table on top of the stack. */
void fs_stat_open(lua_State *L);

#endif
