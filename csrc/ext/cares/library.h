/* c-ares, through the calls that 1.18 has. Later versions keep them, but mark them as deprecated.
 */
#ifndef TIDE_CARES_LIBRARY_H
#define TIDE_CARES_LIBRARY_H

#include <netdb.h>
#include <sys/select.h>

#define CARES_NO_DEPRECATED
#include <ares.h>

#endif
