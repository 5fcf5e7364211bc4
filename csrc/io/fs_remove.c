/* Removing files and trees. A tree is walked with one open folder and no recursion, by names
 * relative to that folder: any depth will do, and no link is followed even if one is put in the way
 * meanwhile. */
#include <dirent.h>
#include <string.h>

#include "core/args.h"
#include "io/fs.h"

typedef struct RemoveOp {
  FsOp fs;
  bool is_recursive, is_forced;
} RemoveOp;

/* A folder on the way down from the top of the tree. */
typedef struct Level {
  dev_t device;
  ino_t inode;
  size_t first_name, next_name; /* in `names` */
  size_t path_length;
} Level;

typedef struct Removal {
  FsOp *op;
  int folder;    /* that of the last level */
  Buffer levels; /* a stack */
  Buffer names;  /* of every level, one after the other */
  Buffer *path;  /* of what is being removed, for an error to name; a NUL follows its end */
} Removal;

static Level *last_level(const Removal *removal) {
  return (Level *)(void *)(removal->levels.memory + removal->levels.end) - 1;
}

static void cut_path(Buffer *path, size_t length) {
  path->end = length;
  path->memory[length] = '\0';
}

static bool extend_path(Buffer *path, const char *text, size_t length) {
  if (!buffer_reserve(path, length + 1)) return false;
  buffer_append(path, text, length);
  cut_path(path, path->end);
  return true;
}

/* What someone else has removed first is gone all the same. */
static int unless_gone(int status) {
  return status == UV_ENOENT ? 0 : status;
}

static int move_to(Removal *removal, const char *name, struct stat *info) {
  int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  int folder = blocking_open(&removal->op->work, removal->folder, name, flags, 0);
  if (folder < 0) return folder;
  if (removal->folder != AT_FDCWD) close(removal->folder);
  removal->folder = folder;
  return checked(fstat(folder, info));
}

static int descend(Removal *removal, const char *name) {
  removal->op->syscall = "scandir";
  struct stat info;
  int status = move_to(removal, name, &info);
  if (status < 0) return unless_gone(status);
  size_t first = removal->names.end;
  Level level = {info.st_dev, info.st_ino, first, first, removal->path->end};
  if (!buffer_append(&removal->levels, &level, sizeof level)) return UV_ENOMEM;
  return unless_gone(fs_list(&removal->op->work, removal->folder, &removal->names));
}

/* Leaves the last level, which is empty by now, and removes it. */
static int ascend(Removal *removal) {
  removal->op->syscall = "rmdir";
  removal->names.end = last_level(removal)->first_name;
  cut_path(removal->path, last_level(removal)->path_length);
  removal->levels.end -= sizeof(Level);
  if (removal->levels.end == 0) return unless_gone(checked(rmdir(removal->path->memory)));
  struct stat info;
  int status = move_to(removal, "..", &info);
  if (status < 0) return status;
  const Level *parent = last_level(removal);
  /* If the folder was moved, ".." is no part of the tree. */
  if (info.st_dev != parent->device || info.st_ino != parent->inode) return UV_EBUSY;
  const char *name = removal->path->memory + parent->path_length + 1;
  return unless_gone(checked(unlinkat(removal->folder, name, AT_REMOVEDIR)));
}

/* Removes `name` at once if it is empty, which also serves for one that may not be read. */
static int remove_folder(Removal *removal, const char *name) {
  removal->op->syscall = "rmdir";
  if (unless_gone(checked(unlinkat(removal->folder, name, AT_REMOVEDIR))) == 0) return 0;
  return descend(removal, name);
}

static int remove_next(Removal *removal) {
  Level *level = last_level(removal);
  if (level->next_name == removal->names.end) return ascend(removal);
  const char *name = removal->names.memory + level->next_name + 1;
  size_t length = strlen(name);
  level->next_name += length + 2;
  cut_path(removal->path, level->path_length);
  if (!extend_path(removal->path, "/", 1) || !extend_path(removal->path, name, length))
    return UV_ENOMEM;
  if (name[-1] == DT_DIR) return remove_folder(removal, name);
  removal->op->syscall = "unlink";
  return unless_gone(checked(unlinkat(removal->folder, name, 0)));
}

/* As rm(1) does, refuses the root and a path that ends in dots: it would be emptied and remain. */
static bool names_no_entry(const char *path) {
  const char *slash = strrchr(path, '/');
  const char *name = slash ? slash + 1 : path;
  return name[0] == '\0' || strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static int remove_tree(FsOp *op) {
  size_t length = strlen(op->path);
  while (length > 0 && op->path[length - 1] == '/') length--; /* a slash would follow a link */
  if (!extend_path(&op->bytes, op->path, length)) return UV_ENOMEM;
  if (names_no_entry(op->bytes.memory)) return UV_EINVAL;
  Removal removal = {.op = op, .folder = AT_FDCWD, .path = &op->bytes};
  int status = remove_folder(&removal, op->bytes.memory);
  while (status == 0 && removal.levels.end > 0)
    status = work_is_interrupted(&op->work) ? UV_ECANCELED : remove_next(&removal);
  if (removal.folder != AT_FDCWD) close(removal.folder);
  buffer_free(&removal.levels);
  buffer_free(&removal.names);
  op->path = op->bytes.memory;
  return status;
}

static int run_remove(FsOp *base) {
  const RemoveOp *op = (RemoveOp *)base;
  struct stat info;
  int status = checked(lstat(base->path, &info));
  if (status == 0 && S_ISDIR(info.st_mode)) {
    base->syscall = "rm";
    return op->is_recursive ? remove_tree(base) : UV_EISDIR;
  }
  if (status == 0) {
    base->syscall = "unlink";
    status = checked(unlink(base->path));
  }
  return op->is_forced ? unless_gone(status) : status;
}

static int remove_path(lua_State *L) {
  static const char *const names[] = {"recursive", "force", NULL};
  static const FsCall call = {FS_KIND("rm"), sizeof(RemoveOp), "lstat", ACCESS_CHANGE,
                              .run = run_remove};
  int options = args_options(L, 2, names);
  int callback = fs_callback(L, options ? 2 : 1);
  bool is_recursive = option_boolean(L, options, "recursive", false);
  bool is_forced = option_boolean(L, options, "force", false);
  RemoveOp *op = fs_op_new(L, &call);
  op->is_recursive = is_recursive;
  op->is_forced = is_forced;
  return op_submit(L, &op->fs.op, callback);
}

const luaL_Reg fs_remove_functions[] = {{"rm", remove_path}, {NULL, NULL}};
