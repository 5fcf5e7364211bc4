/* What a test runner needs of the loop: to tell one test's work from another's, and to clear it. */
#ifndef TIDE_HARNESS_H
#define TIDE_HARNESS_H

#include "core/loop.h"

/* Adds `harness` to the module table on top of the stack. */
void harness_open(lua_State *L);

#endif
