/* JSON. Null is the light userdata NULL, and an array is a table with one shared metatable. */
#ifndef TIDE_JSON_H
#define TIDE_JSON_H

#include <jansson.h>

#include "ext/part.h"

/* Every function of this part has that metatable as its own upvalue. */
#define ARRAY_METATABLE OWN_UPVALUE(1)

/* What a call holds outside Lua. If the call raises, the collector frees it. */
typedef struct Scratch {
  Object object;
  Buffer text;
  json_t *tree;
} Scratch;

Scratch *scratch_new(lua_State *L);
void scratch_clear(Scratch *scratch);
/* Raises the error on top of the stack, marked as not worth another try. */
_Noreturn void raise_for_good(lua_State *L);

int encode_json(lua_State *L);
int decode_json(lua_State *L);

#endif
