/* Questions to the ompi_info of the Open MPI that the components were built for. */
#ifndef TOOLS_OMPI_INFO_H
#define TOOLS_OMPI_INFO_H

/* The value in force of a parameter of the MCA base, wherever it was set; the caller frees it.
 * NULL if ompi_info cannot be run or does not know the parameter. */
char *ompi_info_base_parameter(const char *name);

#endif
