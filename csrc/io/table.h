/* An intrusive hash table with text for keys. A zeroed table is empty. Adding never fails: when
 * memory is short the chains just get longer. */
#ifndef TIDE_TABLE_H
#define TIDE_TABLE_H

#include <stddef.h>

typedef struct Entry {
  struct Entry *next;
  const char *key;
  size_t hash;
} Entry;

typedef struct Table {
  Entry **buckets; /* NULL while `only_bucket` serves */
  Entry *only_bucket;
  size_t mask, count;
} Table;

/* `key` has to outlive the entry. */
Entry entry_for(const char *key);

/* The entry with the same key as `like`, or NULL. */
Entry *table_find(Table *table, const Entry *like);
void table_add(Table *table, Entry *entry);
void table_remove(Table *table, Entry *entry);
void table_free(Table *table);

#endif
