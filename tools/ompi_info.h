/* Asks the ompi_info of the Open MPI that this was built for. */
#ifndef TOOLS_OMPI_INFO_H
#define TOOLS_OMPI_INFO_H

/* The caller frees each result. */

/* What it prints for these arguments, separated by spaces, in its form for programs. */
char *ompi_info_listing(const char *arguments);
/* The rest of the listing's line that starts with `key`, or NULL. */
char *ompi_info_field(const char *listing, const char *key);
/* The value in force of a parameter of the MCA base, or NULL. */
char *ompi_info_base_parameter(const char *name);

#endif
