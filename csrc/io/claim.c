#include "io/claim.h"

#include <string.h>
#include <unistd.h>

#include "core/list.h"

static bool may_be_granted(const Claim *claim) {
  const Claim *ahead = claim->ahead;
  if (!ahead) return true;
  return claim->access == ACCESS_READ && ahead->access == ACCESS_READ && ahead->is_granted;
}

bool claim_join(Table *lines, Claim *claim) {
  Entry *entry = table_find(lines, &claim->entry);
  Claim *last = entry ? CONTAINER_OF(entry, Claim, entry) : NULL;
  claim->lets_reads_pass = last && last->lets_reads_pass;
  if (claim->lets_reads_pass && claim->access == ACCESS_READ) return true;
  if (last) {
    table_remove(lines, entry);
    last->behind = claim;
  }
  table_add(lines, &claim->entry);
  claim->ahead = last;
  claim->behind = NULL;
  claim->is_in_line = true;
  claim->is_granted = may_be_granted(claim);
  return claim->is_granted;
}

static void unlink_claim(Table *lines, Claim *claim) {
  claim->is_in_line = false;
  if (claim->ahead) claim->ahead->behind = claim->behind;
  if (claim->behind) {
    claim->behind->ahead = claim->ahead;
    return;
  }
  table_remove(lines, &claim->entry);
  if (claim->ahead) table_add(lines, &claim->ahead->entry);
}

void claim_leave(Table *lines, Claim *claim, OnGranted *on_granted) {
  if (!claim->is_in_line) return;
  unlink_claim(lines, claim);
  for (Claim *next = claim->behind; next && !next->is_granted && may_be_granted(next);
       next = next->behind) {
    next->is_granted = true;
    on_granted(next);
  }
}

void claim_step_aside(Table *lines, Claim *claim, OnGranted *on_granted) {
  if (claim->access == ACCESS_READ) claim_leave(lines, claim, on_granted);
  if (!claim->is_in_line || claim->lets_reads_pass) return;
  for (Claim *next = claim; next; next = next->behind) {
    next->lets_reads_pass = true;
    if (next->access != ACCESS_READ) continue;
    unlink_claim(lines, next);
    on_granted(next);
  }
}

const char *claim_base(const char *path, char room[static PATH_MAX]) {
  return path[0] != '/' && getcwd(room, PATH_MAX) ? room : "";
}

char *claim_write_key(char *key, const char *base, const char *path) {
  char *end = stpcpy(key, strcmp(base, "/") == 0 ? "" : base);
  while (*path) {
    size_t length = (size_t)(strchrnul(path, '/') - path);
    if (length == 2 && path[0] == '.' && path[1] == '.') {
      while (end > key && *--end != '/') continue;
    } else if (length > 1 || (length == 1 && path[0] != '.')) {
      *end++ = '/';
      end = mempcpy(end, path, length);
    }
    path += length + (path[length] == '/');
  }
  *end = '\0';
  return end + 1;
}
