#include "io/codec.h"

static int collect_codec(lua_State *L) {
  CodecObject *object = lua_touserdata(L, 1);
  if (object->codec) object->codec->kind->free(object->codec);
  object->codec = NULL;
  return 0;
}

static const luaL_Reg methods[] = {{"__gc", collect_codec}, {NULL, NULL}};
const ObjectType codec_type = {"tide.codec", NULL, methods};
