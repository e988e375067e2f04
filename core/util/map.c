/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/map.h"

efac_map_node *efac_map_find(const efac_map *map, const void *key, unsigned key_size)
{
    efac_map_node *node;
    HASH_FIND(hh, map->first, key, key_size, node);
    return node;
}

void efac_map_add(efac_map *map, efac_map_node *node, const void *key, unsigned key_size)
{
    HASH_ADD_KEYPTR(hh, map->first, key, key_size, node);
}

void efac_map_remove(efac_map *map, efac_map_node *node)
{
    HASH_DELETE(hh, map->first, node);
}
