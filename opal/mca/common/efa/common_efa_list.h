/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lists of names as users type them: "a,b", or "^a,b" for all but those. Case, blanks and stray
 * quotes do not count, and NULL is the empty list. Inline, since the gates link nothing.
 */
#ifndef OPAL_COMMON_EFA_LIST_H
#define OPAL_COMMON_EFA_LIST_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define OPAL_COMMON_EFA_BLANKS " \t\r\n\"'"

/* Moves `*name` to the next name, and returns its length; 0 at the end. */
static inline size_t opal_common_efa_list_next(const char **name)
{
    if (!*name) {
        return 0;
    }
    *name += strspn(*name, OPAL_COMMON_EFA_BLANKS ",^");
    return strcspn(*name, OPAL_COMMON_EFA_BLANKS ",");
}

#define OPAL_COMMON_EFA_FOREACH_NAME(name, length, list) \
    for ((name) = (list); ((length) = opal_common_efa_list_next(&(name))) > 0; (name) += (length))

static inline bool opal_common_efa_list_holds(const char *list, const char *wanted, size_t size)
{
    const char *name;
    size_t length;
    OPAL_COMMON_EFA_FOREACH_NAME (name, length, list) {
        if (length == size && strncasecmp(name, wanted, size) == 0) {
            return true;
        }
    }
    return false;
}

/* Does it say what to use, rather than what to leave out? */
static inline bool opal_common_efa_list_includes(const char *list)
{
    const char *first = list;
    return opal_common_efa_list_next(&first) > 0 && !memchr(list, '^', (size_t)(first - list));
}

static inline bool opal_common_efa_list_names(const char *list, const char *name)
{
    return opal_common_efa_list_includes(list) &&
           opal_common_efa_list_holds(list, name, strlen(name));
}

static inline bool opal_common_efa_list_allows(const char *list, const char *name)
{
    return opal_common_efa_list_includes(list) ==
           opal_common_efa_list_holds(list, name, strlen(name));
}

#endif
