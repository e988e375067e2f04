dnl The libraries under the core: rdma-core, hwloc, libfabric's headers.

dnl EFA_MISSING(what, Debian package, RPM package, [other way out])
AC_DEFUN([EFA_MISSING],
    [AC_MSG_ERROR([$1 was not found.
Fix: install $2 (Debian, Ubuntu) or $3 (Amazon Linux, RHEL)m4_ifval([$4], [, or $4]).])])

dnl EFA_PROBE_EFADV(name, label): is this later addition to efadv.h there?
AC_DEFUN([EFA_PROBE_EFADV],
    [AC_CHECK_DECL([$1],
        [AC_DEFINE(AS_TR_CPP([HAVE_$1]), [1], [rdma-core has $1.])
         efa_verbs_has="$efa_verbs_has${efa_verbs_has:+, }$2"],
        [efa_verbs_lacks="$efa_verbs_lacks${efa_verbs_lacks:+, }$2"],
        [#include <infiniband/efadv.h>])])

dnl EFA_USE_RDMA_CORE(prefix)
AC_DEFUN([EFA_USE_RDMA_CORE],
    [efa_verbs_libdir=$1/lib
     AS_IF([test -e "$1/lib64/libefa.so"], [efa_verbs_libdir=$1/lib64])
     efa_verbs_where=$1
     VERBS_CFLAGS="-isystem $1/include"
     VERBS_LIBS="-L$efa_verbs_libdir -Wl,-rpath,$efa_verbs_libdir $VERBS_LIBS"])

AC_DEFUN([EFA_CHECK_RDMA_CORE], [
    AC_ARG_WITH([rdma-core],
        [AS_HELP_STRING([--with-rdma-core=DIR], [use the rdma-core installed under DIR])])
    VERBS_CFLAGS=
    VERBS_LIBS="-lefa -libverbs"
    efa_verbs_where=system
    dnl A process holds one rdma-core, and an Open MPI in a conda environment loads that one's.
    AS_CASE([$with_rdma_core], [''|yes],
        [AS_IF([test "$efa_ompi_prefix" != /usr && test -f "$efa_ompi_prefix/include/infiniband/efadv.h"],
            [EFA_USE_RDMA_CORE([$efa_ompi_prefix])
             efa_verbs_libdir=])],
        [no], [AC_MSG_ERROR([rdma-core is required. Fix: drop --without-rdma-core.])],
        [AS_IF([test ! -f "$with_rdma_core/include/infiniband/efadv.h"],
            [AC_MSG_ERROR([$with_rdma_core/include/infiniband/efadv.h does not exist.
Fix: give --with-rdma-core the prefix that rdma-core was installed under.])])
         EFA_USE_RDMA_CORE([$with_rdma_core])])

    efa_save_CPPFLAGS=$CPPFLAGS efa_save_LIBS=$LIBS
    CPPFLAGS="$VERBS_CFLAGS $CPPFLAGS" LIBS="$VERBS_LIBS $LIBS"
    AC_CHECK_HEADER([infiniband/efadv.h], [],
        [EFA_MISSING([rdma-core's efadv.h], [libibverbs-dev], [rdma-core-devel],
                     [pass --with-rdma-core=DIR])])
    AC_CHECK_FUNC([efadv_create_cq], [],
        [EFA_MISSING([rdma-core 44 or newer], [a newer libibverbs-dev], [rdma-core-devel],
                     [pass --with-rdma-core=DIR])])
    EFA_PROBE_EFADV([EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE], [RDMA write])
    EFA_PROBE_EFADV([efadv_wc_is_unsolicited], [unsolicited write receive])
    AC_CHECK_MEMBERS([struct efadv_cq_attr.doorbell],
        [efa_verbs_has="$efa_verbs_has, direct queues"],
        [efa_verbs_lacks="$efa_verbs_lacks${efa_verbs_lacks:+, }direct queues"],
        [#include <infiniband/efadv.h>])
    EFA_PROBE_EFADV([efadv_get_max_sq_depth], [wide inline])
    CPPFLAGS=$efa_save_CPPFLAGS LIBS=$efa_save_LIBS
    AC_SUBST([VERBS_CFLAGS])
    AC_SUBST([VERBS_LIBS])
    AC_SUBST([VERBS_LIBDIR], [$efa_verbs_libdir])
])

AC_DEFUN([EFA_CHECK_LIBRARIES], [
    PKG_CHECK_MODULES([HWLOC], [hwloc], [], [EFA_MISSING([hwloc], [libhwloc-dev], [hwloc-devel])])
    AC_CHECK_HEADER([rdma/fabric.h], [],
        [EFA_MISSING([libfabric's rdma/fabric.h], [libfabric-dev], [libfabric-devel])])
    PKG_CHECK_MODULES([CMOCKA], [cmocka], [efa_cmocka=yes],
        [efa_cmocka="no: make check needs libcmocka-dev or libcmocka-devel"])
    AM_CONDITIONAL([HAVE_CMOCKA], [test "$efa_cmocka" = yes])
])
