#include <stdlib.h>

#include "ext/curl/curl.h"

typedef struct JarObject {
  Object object;
  Jar *jar;
} JarObject;

static const ObjectType jar_type;

void jar_release(Jar *jar) {
  if (!jar || --jar->references > 0) return;
  curl_share_cleanup(jar->share);
  free(jar);
}

Jar *jar_take(lua_State *L, int index) {
  const JarObject *object = object_test(L, index, &jar_type);
  if (object && object->jar) object->jar->references++;
  return object ? object->jar : NULL;
}

static int new_jar(lua_State *L) {
  JarObject *object = core->object_new(L, &jar_type, sizeof *object, 0);
  Jar *jar = object->jar = core->loop_allocate(L, sizeof *jar);
  jar->references = 1;
  jar->share = curl_share_init();
  if (!jar->share || curl_share_setopt(jar->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE))
    core->error_raise_no_memory(L);
  return 1;
}

static int collect_jar(lua_State *L) {
  JarObject *object = lua_touserdata(L, 1);
  jar_release(object->jar);
  object->jar = NULL;
  return 0;
}

static const luaL_Reg methods[] = {{"__gc", collect_jar}, {NULL, NULL}};
static const ObjectType jar_type = {"tide.cookies", NULL, methods};

void jars_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"new_jar", new_jar}, {NULL, NULL}};
  core->object_define(L, &jar_type);
  core->loop_set_functions(L, functions);
}
