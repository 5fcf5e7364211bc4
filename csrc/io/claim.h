/* The order of work on one path. Claims on a path stand in line: a change is granted once it is
 * first, and a read once only reads are ahead of it. The table holds the last of each line. */
#ifndef TIDE_CLAIM_H
#define TIDE_CLAIM_H

#include <limits.h>
#include <stdbool.h>

#include "io/table.h"

typedef enum Access { ACCESS_NONE, ACCESS_READ, ACCESS_CHANGE } Access;

typedef struct Claim {
  Entry entry;
  struct Claim *ahead, *behind;
  struct Work *work;
  Access access;
  bool is_in_line, is_granted;
  bool lets_reads_pass;
} Claim;

/* Told of a claim that had to wait and is now granted. */
typedef void OnGranted(Claim *claim);

/* Returns whether the claim is granted at once. */
bool claim_join(Table *lines, Claim *claim);
/* Harmless if the claim is not in line. */
void claim_leave(Table *lines, Claim *claim, OnGranted *on_granted);
/* For granted work that waits at a pipe, whose other end may be the next in line: from now on, the
 * line only keeps changes in order. */
void claim_step_aside(Table *lines, Claim *claim, OnGranted *on_granted);

/* The folder that a relative path starts from: `room`, or "" if the path needs none. */
const char *claim_base(const char *path, char room[static PATH_MAX]);
/* Writes the name that claims know a path by: absolute, and with no ".", ".." or doubled slash.
 * `key` has room for both strings and CLAIM_KEY_EXTRA bytes. Returns the end of what it wrote. */
char *claim_write_key(char *key, const char *base, const char *path);

enum { CLAIM_KEY_EXTRA = 3 };

#endif
