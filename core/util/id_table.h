/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A hash table from 64-bit ids to nodes that live inside the items. It keeps its buckets while
 * it is empty, so steady traffic allocates nothing.
 */
#ifndef EFAC_UTIL_ID_TABLE_H
#define EFAC_UTIL_ID_TABLE_H

#include <stddef.h>
#include <stdint.h>

typedef struct efac_id_node {
    struct efac_id_node *next; /* in its bucket */
    uint64_t id;
} efac_id_node;

/* A zeroed table is empty. */
typedef struct efac_id_table {
    efac_id_node **buckets;
    size_t bucket_count; /* 0 or a power of two, and at least `count` */
    size_t count;
} efac_id_table;

efac_id_node *efac_id_find(const efac_id_table *table, uint64_t id);
void efac_id_add(efac_id_table *table, efac_id_node *node, uint64_t id);
void efac_id_remove(efac_id_table *table, efac_id_node *node);
/* Returns the node after `node` in no order, or with NULL the first; NULL after the last. */
efac_id_node *efac_id_next(const efac_id_table *table, const efac_id_node *node);
/* Frees the buckets; the nodes are the caller's. */
void efac_id_table_clear(efac_id_table *table);

#endif
