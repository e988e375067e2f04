AC_PREREQ([2.69])
m4_define([efa_major], [0])
m4_define([efa_minor], [1])
m4_define([efa_release], [0])
AC_INIT([ompi-efa], [efa_major.efa_minor.efa_release])
AC_CONFIG_SRCDIR([autogen.sh])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

dnl Autoconf tidies up core dumps with "rm -f core", and complains that ours is a directory.
rm() {
    for efa_operand; do
        shift
        test "$efa_operand" = core || set -- "$[]@" "$efa_operand"
    done
    command rm "$[]@"
}

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

WARNING_CFLAGS="-std=gnu11 -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

EFA_FIND_OMPI
EFA_CHECK_LIBRARIES
EFA_CHECK_RDMA_CORE
EFA_CHECK_OMPI

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@],
                    [build with these sanitizers (address,undefined)])])
AS_CASE([$enable_sanitizers], [''|no], [SANITIZERS=], [yes], [SANITIZERS=address,undefined],
    [SANITIZERS=$enable_sanitizers])
AS_IF([test -n "$SANITIZERS"],
    [CFLAGS="$CFLAGS -fsanitize=$SANITIZERS -fno-sanitize-recover=all -fno-omit-frame-pointer"
     dnl Checking a volatile bool, GCC 12 loads it only once, and Open MPI's waits spin on one.
     CFLAGS="$CFLAGS -fno-sanitize=bool"
     LDFLAGS="$LDFLAGS -fsanitize=$SANITIZERS"])
AC_SUBST([SANITIZERS])

AC_DEFINE([OMPI_EFA_MAJOR], [efa_major], [The components' version.])
AC_DEFINE([OMPI_EFA_MINOR], [efa_minor], [The components' version.])
AC_DEFINE([OMPI_EFA_RELEASE], [efa_release], [The components' version.])
AC_ARG_ENABLE([system-components],
    [AS_HELP_STRING([--enable-system-components],
                    [install the components in Open MPI's own directory, so that jobs need no exports])])
AS_IF([test "$enable_system_components" = yes], [mcadir=$OMPI_COMPONENT_DIR],
    [mcadir='${pkglibdir}/mca'])
AC_SUBST([mcadir])

dnl make distcheck builds against the same libraries.
AC_SUBST([AM_DISTCHECK_CONFIGURE_FLAGS], ["--with-ompi=${with_ompi:-yes} \
--with-ompi-source=$with_ompi_source --with-rdma-core=${with_rdma_core:-yes}"])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_CONFIG_FILES([Makefile build-env.sh:test/build-env.sh.in])
AC_OUTPUT

cat <<SUMMARY

$PACKAGE_STRING will be installed under $prefix
  Open MPI     $OMPI_VERSION ($MPICC)
    headers    $efa_ompi_headers
  rdma-core    $efa_verbs_where
    with       send, RDMA read${efa_verbs_has:+, }$efa_verbs_has
    without    ${efa_verbs_lacks:-nothing}
  hwloc        `$PKG_CONFIG --modversion hwloc`
  libfabric    headers only
  cmocka       $efa_cmocka
  sanitizers   ${SANITIZERS:-none}
SUMMARY
