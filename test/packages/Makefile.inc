EXTRA_DIST += debian/changelog debian/control debian/copyright debian/docs debian/rules \
	debian/postinst debian/postrm \
	debian/source/format debian/source/options rpm/ompi-efa.spec test/packages/job

TESTS += test/packages/release.tap test/packages/modulefile.tap
EXTRA_DIST += test/packages/release.tap test/packages/modulefile.tap

# make distcheck compiles every test but runs few; its make installcheck runs the main job.
DISTCHECK_TESTS = test/tools/ompi-efa.tap test/mpi/halo.tap
AM_MAKEFLAGS = $(if $(filter distcheck,$(MAKECMDGOALS)),TESTS='$(DISTCHECK_TESTS)')

installcheck-local: perf/bandwidth
	exports=$$('$(bindir)/ompi-efa' env) && eval "$$exports" && \
		PATH='$(bindir)':$$PATH MPIRUN='$(MPIRUN)' $(srcdir)/test/packages/job perf/bandwidth

# Automake leaves directories behind. These are ours alone.
uninstall-hook:
	for directory in '$(DESTDIR)$(pkglibdir)' '$(DESTDIR)$(pkglibexecdir)' '$(DESTDIR)$(pkgdatadir)'; do \
		test ! -d "$$directory" || find "$$directory" -type d -empty -delete || exit; \
	done

distclean-local:
	rm -rf ompi-source
