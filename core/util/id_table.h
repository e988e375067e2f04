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

#define EFAC_ID_RUN 64
/* The most that a node takes of a table's buckets, which is while the old and the new exist. */
#define EFAC_ID_TABLE_BYTES_PER_NODE (3 * sizeof(void *))

/*
 * Returns a number below `count`, which is a power of two and at least EFAC_ID_RUN. Tags and ids
 * come in runs. Keeping a run in neighbouring buckets saves cache misses.
 */
static inline size_t efac_id_hash(uint64_t id, size_t count)
{
    uint64_t run = id / EFAC_ID_RUN * UINT64_C(0x9e3779b97f4a7c15);
    return (run >> (64 - __builtin_ctzll(count))) ^ id % EFAC_ID_RUN;
}

efac_id_node *efac_id_find(const efac_id_table *table, uint64_t id);
void efac_id_add(efac_id_table *table, efac_id_node *node, uint64_t id);
void efac_id_remove(efac_id_table *table, efac_id_node *node);
/* Returns the node after `node` in no order, or with NULL the first; NULL after the last. */
efac_id_node *efac_id_next(const efac_id_table *table, const efac_id_node *node);
/* Frees the buckets; the nodes are the caller's. */
void efac_id_table_clear(efac_id_table *table);

#endif
