# Built and run only by scripts/check-arm64; -rpath makes libtool build a shared object.
EXTRA_LTLIBRARIES = test/arm64/qemu_shim.la
test_arm64_qemu_shim_la_SOURCES = test/arm64/qemu_shim.c
test_arm64_qemu_shim_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_arm64_qemu_shim_la_LIBADD = -ldl
CLEANFILES += test/arm64/qemu_shim.la
EXTRA_DIST += test/arm64/arm64.tap test/arm64/sysroot
