/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Open MPI's op.h includes a header of this name that is never installed. It needs one macro, for
 * operations written in Fortran, which one-sided calls cannot use.
 */
#ifndef OMPI_EFA_FINT_2_INT_H
#define OMPI_EFA_FINT_2_INT_H

#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))

#endif
