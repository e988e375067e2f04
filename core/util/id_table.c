/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/id_table.h"

#include "core/util/error.h"

#define BUCKETS_MIN EFAC_ID_RUN
/* A table with more buckets than this frees them when it becomes empty. */
#define BUCKETS_KEPT 16384

static efac_id_node **bucket_of(const efac_id_table *table, uint64_t id)
{
    return &table->buckets[efac_id_hash(id, table->bucket_count)];
}

static void add_to_bucket(efac_id_table *table, efac_id_node *node)
{
    efac_id_node **bucket = bucket_of(table, node->id);
    node->next = *bucket;
    *bucket = node;
}

static void grow_buckets(efac_id_table *table)
{
    efac_id_table old = *table;
    table->bucket_count = efac_max(2 * old.bucket_count, BUCKETS_MIN);
    table->buckets = efac_alloc_zeroed(table->bucket_count * sizeof(void *));
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (efac_id_node *node = old.buckets[i], *next; node; node = next) {
            next = node->next;
            add_to_bucket(table, node);
        }
    }
    free(old.buckets);
}

efac_id_node *efac_id_find(const efac_id_table *table, uint64_t id)
{
    efac_id_node *node = table->count ? *bucket_of(table, id) : NULL;
    while (node && node->id != id) {
        node = node->next;
    }
    return node;
}

void efac_id_add(efac_id_table *table, efac_id_node *node, uint64_t id)
{
    if (table->count++ == table->bucket_count) {
        grow_buckets(table);
    }
    node->id = id;
    add_to_bucket(table, node);
}

void efac_id_remove(efac_id_table *table, efac_id_node *node)
{
    efac_id_node **link = bucket_of(table, node->id);
    while (*link != node) {
        link = &(*link)->next;
    }
    *link = node->next;
    if (--table->count == 0 && table->bucket_count > BUCKETS_KEPT) {
        efac_id_table_clear(table);
    }
}

efac_id_node *efac_id_next(const efac_id_table *table, const efac_id_node *node)
{
    efac_id_node *next = node ? node->next : NULL;
    size_t bucket = node ? (size_t)(bucket_of(table, node->id) - table->buckets) + 1 : 0;
    while (!next && bucket < table->bucket_count) {
        next = table->buckets[bucket++];
    }
    return next;
}

void efac_id_table_clear(efac_id_table *table)
{
    free(table->buckets);
    *table = (efac_id_table){0};
}
