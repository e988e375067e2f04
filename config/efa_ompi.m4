dnl The Open MPI that the components are built for.

dnl EFA_OMPI_INFO(variable, ompi_info arguments, key)
AC_DEFUN([EFA_OMPI_INFO], [$1=`"$OMPI_INFO" $2 --parsable | sed -n 's/^$3://p' | sed q`])

AC_DEFUN([EFA_FIND_OMPI], [
    AC_ARG_WITH([ompi], [AS_HELP_STRING([--with-ompi=DIR], [use the Open MPI installed under DIR])])
    AS_CASE([$with_ompi], [''|yes], [efa_ompi_path=$PATH], [efa_ompi_path=$with_ompi/bin])
    AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$efa_ompi_path])
    dnl Those beside it, since Debian's names would be found behind another Open MPI on PATH.
    efa_ompi_path=`dirname "$OMPI_INFO"`
    AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc], [], [$efa_ompi_path])
    AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun], [], [$efa_ompi_path])
    AS_IF([test -z "$MPICC" || test -z "$MPIRUN" || test -z "$OMPI_INFO"],
        [EFA_MISSING([Open MPI (mpicc, mpirun and ompi_info)], [libopenmpi-dev and openmpi-bin],
                     [openmpi-devel], [pass --with-ompi=DIR])])
    EFA_OMPI_INFO([OMPI_VERSION], [], [ompi:version:full])
    EFA_OMPI_INFO([OMPI_COMPONENT_DIR], [--path pkglibdir], [path:pkglibdir])
    EFA_OMPI_INFO([efa_ompi_prefix], [--path prefix], [path:prefix])
    OMPI_MAJOR=${OMPI_VERSION%%.*}
    AS_CASE([$OMPI_VERSION], [4.1.*|5.0.*|6.0.*], [],
        [AC_MSG_ERROR([$OMPI_INFO reports Open MPI '$OMPI_VERSION', but 4.1, 5.0 or 6.0 is needed.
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

dnl The headers come from Open MPI's source, PMIx's too. The PMIx to link is the one that Open MPI loads.
AC_DEFUN([EFA_USE_OMPI_SOURCE], [
    AC_MSG_NOTICE([taking the devel headers of Open MPI $OMPI_VERSION from $with_ompi_source])
    efa_dirs=`CC=$CC "$srcdir/config/ompi-source" "$OMPI_INFO" "$with_ompi_source" "$PWD/ompi-source"` ||
        AC_MSG_ERROR([--with-ompi-source=$with_ompi_source cannot be used; see above.])
    EFA_OMPI_INCLUDE([$efa_dirs $efa_ompi_incdirs])
    EFA_OMPI_INFO([efa_ompi_libdir], [--path libdir], [path:libdir])
    PMIX_LIBS=`ldd "$efa_ompi_libdir/libopen-pal.so" | sed -n 's|.* => \(.*\)/\(libpmix\.so[[^ ]]*\) .*|-L\1 -l:\2|p'`
    efa_ompi_headers=$with_ompi_source
])

AC_DEFUN([EFA_USE_OMPI_HEADERS], [
    EFA_OMPI_INCLUDE([$efa_ompi_incdirs])
    AS_IF([test "$OMPI_MAJOR" != 4],
        [PKG_CHECK_MODULES([PMIX], [pmix], [],
            [EFA_MISSING([PMIx], [libpmix-dev], [pmix-devel],
                         [pass --with-ompi-source to take its headers from Open MPI's release])])
         for efa_flag in $PMIX_CFLAGS; do
             OMPI_CFLAGS="$OMPI_CFLAGS `echo "$efa_flag" | sed 's/^-I/-isystem /'`"
         done])
    OMPI_CFLAGS="$OMPI_CFLAGS -idirafter `cd "$srcdir" && pwd`/config/missing-headers"
    efa_ompi_headers=installed
])

dnl Sets with_ompi_source to a tree, a tarball or "no".
AC_DEFUN([EFA_FIND_OMPI_SOURCE], [
    AC_ARG_WITH([ompi-source],
        [AS_HELP_STRING([--with-ompi-source@<:@=PATH@:>@],
                        [take Open MPI's devel headers from this tarball or source tree of its
                         version (by default, if it has none: fetch its release)])])
    AC_ARG_VAR([OMPI_MIRROR], [where to fetch Open MPI's releases from])
    AS_IF([test -z "$with_ompi_source"], [
        with_ompi_source=yes
        for efa_dir in $efa_ompi_incdirs; do
            AS_IF([test -f "$efa_dir/ompi/mca/mtl/mtl.h"], [with_ompi_source=no])
        done])
    AS_CASE([$with_ompi_source],
        [yes], [with_ompi_source=`OMPI_MIRROR=$OMPI_MIRROR "$srcdir/config/ompi-release" "$OMPI_VERSION" "$PWD/ompi-source"` ||
                    AC_MSG_ERROR([the headers of Open MPI $OMPI_VERSION are missing; see above.])],
        [no], [],
        dnl No shell expands the tilde in --with-ompi-source=~/FILE.
        [with_ompi_source=`realpath -ms -- "$(printf %s "$with_ompi_source" | sed "s|^~/|$HOME/|")"`])
])

AC_DEFUN([EFA_CHECK_OMPI], [
    efa_ompi_incdirs=`"$MPICC" --showme:incdirs`
    EFA_FIND_OMPI_SOURCE
    AS_IF([test "$with_ompi_source" = no], [EFA_USE_OMPI_HEADERS], [EFA_USE_OMPI_SOURCE])
    dnl Open MPI's inline free lists use a 16-byte compare-and-swap.
    AS_CASE([$host_cpu], [x86_64], [OMPI_CFLAGS="$OMPI_CFLAGS -mcx16"])
    OMPI_LIBS=`"$MPICC" --showme:link`
    AS_CASE([$OMPI_MAJOR],
        [4], [OMPI_INTERNAL_LIBS="$OMPI_LIBS -lopen-rte -lopen-pal"],
        [5], [OMPI_INTERNAL_LIBS="$OMPI_LIBS -lopen-pal $PMIX_LIBS"],
        dnl From 6, libmpi holds only the bindings, and a program may have libmpi_abi instead.
        [OMPI_INTERNAL_LIBS="`echo " $OMPI_LIBS " | sed 's/ -lmpi / /'` -lopen_mpi -lopen-pal $PMIX_LIBS"])

    efa_save_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$OMPI_CFLAGS $HWLOC_CFLAGS $CPPFLAGS"
    AC_CHECK_HEADER([ompi/mca/mtl/mtl.h], [],
        [AC_MSG_ERROR([Open MPI's devel header ompi/mca/mtl/mtl.h was not found, or does not compile.
Fix: pass --with-ompi-source to take it from Open MPI's release. For Debian's own Open MPI, install
libopenmpi-dev.])], [#include <ompi_config.h>])
    CPPFLAGS=$efa_save_CPPFLAGS
    AC_SUBST([OMPI_CFLAGS])
    AC_SUBST([OMPI_LIBS])
    AC_SUBST([OMPI_INTERNAL_LIBS])
])
