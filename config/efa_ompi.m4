dnl The Open MPI that the components are built for.

dnl EFA_OMPI_INFO(variable, ompi_info arguments, key)
AC_DEFUN([EFA_OMPI_INFO], [$1=`"$OMPI_INFO" $2 --parsable | sed -n 's/^$3://p' | sed q`])

AC_DEFUN([EFA_FIND_OMPI], [
    AC_ARG_WITH([ompi], [AS_HELP_STRING([--with-ompi=DIR], [use the Open MPI installed under DIR])])
    AS_CASE([$with_ompi], [''|yes], [efa_ompi_path=$PATH], [efa_ompi_path=$with_ompi/bin])
    AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc], [], [$efa_ompi_path])
    AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun], [], [$efa_ompi_path])
    AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$efa_ompi_path])
    AS_IF([test -z "$MPICC" || test -z "$MPIRUN" || test -z "$OMPI_INFO"],
        [EFA_MISSING([Open MPI (mpicc, mpirun and ompi_info)], [libopenmpi-dev and openmpi-bin],
                     [openmpi-devel], [pass --with-ompi=DIR])])
    EFA_OMPI_INFO([OMPI_VERSION], [], [ompi:version:full])
    EFA_OMPI_INFO([OMPI_COMPONENT_DIR], [--path pkglibdir], [path:pkglibdir])
    OMPI_MAJOR=${OMPI_VERSION%%.*}
    AS_CASE([$OMPI_VERSION], [4.1.*|5.0.*], [],
        [AC_MSG_ERROR([$OMPI_INFO reports Open MPI '$OMPI_VERSION', but 4.1 or 5.0 is needed.
Fix: pass --with-ompi=DIR.])])
    AC_SUBST([OMPI_VERSION])
    AC_SUBST([OMPI_MAJOR])
    AC_SUBST([OMPI_COMPONENT_DIR])
])

dnl EFA_OMPI_INCLUDE(directories): as system headers, so that our warnings apply to our code alone.
AC_DEFUN([EFA_OMPI_INCLUDE], [
    for efa_dir in $1; do
        AS_IF([test "$efa_dir" != /usr/include], [OMPI_CFLAGS="$OMPI_CFLAGS -isystem $efa_dir"])
    done
])

dnl The headers come from a source tree, PMIx's too. The PMIx to link is the one that Open MPI loads.
AC_DEFUN([EFA_USE_OMPI_SOURCE], [
    AC_MSG_NOTICE([taking the devel headers of Open MPI $OMPI_VERSION from $with_ompi_source])
    efa_dirs=`CC=$CC "$srcdir/config/ompi-source" "$OMPI_INFO" "$with_ompi_source" "$PWD/ompi-source"` ||
        AC_MSG_ERROR([--with-ompi-source=$with_ompi_source cannot be used; see above.])
    EFA_OMPI_INCLUDE([$efa_dirs])
    EFA_OMPI_INFO([efa_ompi_libdir], [--path libdir], [path:libdir])
    PMIX_LIBS=`ldd "$efa_ompi_libdir/libopen-pal.so" | sed -n 's|.* => \(.*\)/\(libpmix\.so[[^ ]]*\) .*|-L\1 -l:\2|p'`
    efa_ompi_headers=$with_ompi_source
])

AC_DEFUN([EFA_USE_OMPI_HEADERS], [
    AS_IF([test "$OMPI_MAJOR" != 4],
        [PKG_CHECK_MODULES([PMIX], [pmix], [],
            [EFA_MISSING([PMIx], [libpmix-dev], [pmix-devel],
                         [pass --with-ompi-source=DIR if Open MPI has no devel headers])])
         for efa_flag in $PMIX_CFLAGS; do
             OMPI_CFLAGS="$OMPI_CFLAGS `echo "$efa_flag" | sed 's/^-I/-isystem /'`"
         done])
    OMPI_CFLAGS="$OMPI_CFLAGS -idirafter `cd "$srcdir" && pwd`/config/missing-headers"
    efa_ompi_headers=installed
])

AC_DEFUN([EFA_CHECK_OMPI], [
    EFA_FIND_OMPI
    AC_ARG_WITH([ompi-source],
        [AS_HELP_STRING([--with-ompi-source=DIR],
                        [for an Open MPI without devel headers: a source tree of its version])])
    efa_ompi_incdirs=`"$MPICC" --showme:incdirs`
    AS_CASE([$with_ompi_source],
        [''|no], [EFA_OMPI_INCLUDE([$efa_ompi_incdirs]) EFA_USE_OMPI_HEADERS],
        [yes], [AC_MSG_ERROR([--with-ompi-source needs a directory. Fix: pass --with-ompi-source=DIR.])],
        [EFA_USE_OMPI_SOURCE EFA_OMPI_INCLUDE([$efa_ompi_incdirs])])
    dnl Open MPI's inline free lists use a 16-byte compare-and-swap.
    AS_CASE([$host_cpu], [x86_64], [OMPI_CFLAGS="$OMPI_CFLAGS -mcx16"])
    OMPI_LIBS=`"$MPICC" --showme:link`
    AS_IF([test "$OMPI_MAJOR" = 4], [OMPI_INTERNAL_LIBS="$OMPI_LIBS -lopen-rte -lopen-pal"],
        [OMPI_INTERNAL_LIBS="$OMPI_LIBS -lopen-pal $PMIX_LIBS"])

    efa_save_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$OMPI_CFLAGS $HWLOC_CFLAGS $CPPFLAGS"
    AC_CHECK_HEADER([ompi/mca/mtl/mtl.h], [],
        [AC_MSG_ERROR([Open MPI's devel header ompi/mca/mtl/mtl.h was not found, or does not compile.
Fix: unpack the source of Open MPI $OMPI_VERSION and pass --with-ompi-source=DIR. For Debian's own
Open MPI, install libopenmpi-dev.])], [#include <ompi_config.h>])
    CPPFLAGS=$efa_save_CPPFLAGS
    AC_SUBST([OMPI_CFLAGS])
    AC_SUBST([OMPI_LIBS])
    AC_SUBST([OMPI_INTERNAL_LIBS])
])
