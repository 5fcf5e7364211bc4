#include "io/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

/* For a terminal that does not know its size, such as a serial line. */
enum { USUAL_WIDTH = 80 };

static int terminal_width(lua_State *L) {
  struct winsize size;
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  lua_pushinteger(L, size.ws_col > 0 ? size.ws_col : USUAL_WIDTH);
  return 1;
}

void terminal_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"terminal_width", terminal_width}, {NULL, NULL}};
  loop_set_functions(L, functions);
}
