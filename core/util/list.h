/* SPDX-License-Identifier: BSD-3-Clause */
/* A circular, doubly linked list whose links live inside the items. */
#ifndef EFAC_UTIL_LIST_H
#define EFAC_UTIL_LIST_H

#include <stdbool.h>

typedef struct efac_list {
    struct efac_list *next;
    struct efac_list *prev;
} efac_list;

#define EFAC_LIST_FOREACH(link, list) \
    for (efac_list * (link) = (list)->next; (link) != (list); (link) = (link)->next)

/* The body may remove the current link, and no other. */
#define EFAC_LIST_FOREACH_SAFE(link, list)                                                  \
    for (efac_list * (link) = (list)->next, *link##_after = (link)->next; (link) != (list); \
         (link) = link##_after, link##_after = (link)->next)

static inline void efac_list_init(efac_list *list)
{
    list->next = list;
    list->prev = list;
}

static inline bool efac_list_empty(const efac_list *list)
{
    return list->next == list;
}

static inline void efac_list_append(efac_list *list, efac_list *link)
{
    efac_list *last = list->prev;
    link->next = list;
    link->prev = last;
    last->next = link;
    list->prev = link;
}

static inline void efac_list_remove(efac_list *link)
{
    efac_list *next = link->next;
    efac_list *prev = link->prev;
    prev->next = next;
    next->prev = prev;
}

/* Removes the link and resets it, so that efac_list_empty(link) tells that it is in no list. */
static inline void efac_list_detach(efac_list *link)
{
    efac_list_remove(link);
    efac_list_init(link);
}

static inline efac_list *efac_list_pop(efac_list *list)
{
    efac_list *first = list->next;
    list->next = first->next;
    first->next->prev = list;
    return first;
}

static inline void efac_list_move_to_end(efac_list *list, efac_list *link)
{
    efac_list_remove(link);
    efac_list_append(list, link);
}

#endif
