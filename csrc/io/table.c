#include "io/table.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { GROWTH = 4 };

/* FNV-1a, folded because its low bits alone choose the bucket. */
Entry entry_for(const char *key) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char *at = key; *at; at++) hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
  return (Entry){.key = key, .hash = (size_t)(hash ^ (hash >> 32))};
}

static Entry **bucket_of(Table *table, size_t hash) {
  return table->buckets ? &table->buckets[hash & table->mask] : &table->only_bucket;
}

Entry *table_find(Table *table, const Entry *like) {
  Entry *entry = *bucket_of(table, like->hash);
  while (entry && (entry->hash != like->hash || strcmp(entry->key, like->key) != 0))
    entry = entry->next;
  return entry;
}

static void link_entry(Table *table, Entry *entry) {
  Entry **bucket = bucket_of(table, entry->hash);
  entry->next = *bucket;
  *bucket = entry;
}

static void grow(Table *table) {
  size_t size = (table->mask + 1) * GROWTH;
  Table grown = {.buckets = calloc(size, sizeof(Entry *)), .mask = size - 1, .count = table->count};
  if (!grown.buckets) return;
  for (size_t i = 0; i <= table->mask; i++) {
    for (Entry *entry = *bucket_of(table, i), *next; entry; entry = next) {
      next = entry->next;
      link_entry(&grown, entry);
    }
  }
  free(table->buckets);
  *table = grown;
}

void table_add(Table *table, Entry *entry) {
  if (table->count++ > table->mask / 2) grow(table);
  link_entry(table, entry);
}

void table_remove(Table *table, Entry *entry) {
  Entry **place = bucket_of(table, entry->hash);
  while (*place != entry) place = &(*place)->next;
  *place = entry->next;
  table->count--;
}

void table_free(Table *table) {
  free(table->buckets);
  *table = (Table){0};
}
