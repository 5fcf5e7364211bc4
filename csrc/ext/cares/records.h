/* The types of record, and the Lua values that their answers become. */
#ifndef TIDE_CARES_RECORDS_H
#define TIDE_CARES_RECORDS_H

#include <lua.h>

typedef struct RecordType {
  const char *name;
  int number;
  const char *syscall; /* as Node names it */
  /* Returns a status of c-ares. Whatever that is, `*records` is to be freed unless it is NULL. */
  int (*parse)(const unsigned char *answer, int length, void **records);
  void (*push)(lua_State *L, const void *records);
  void (*free)(void *records);
} RecordType;

/* In any letter case. NULL if there is none. */
const RecordType *record_type_named(const char *name);

#endif
