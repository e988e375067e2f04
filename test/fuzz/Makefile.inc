FUZZ_SOURCE_FILES = test/fuzz/confine.c test/fuzz/forge.c test/fuzz/script.h test/fuzz/target.c \
    test/fuzz/world.c test/fuzz/world.h

# make check only compiles the target, so that it cannot rot; test/fuzz/run builds the fuzzer.
check_LTLIBRARIES += test/fuzz/libtarget.la
test_fuzz_libtarget_la_SOURCES = $(FUZZ_SOURCE_FILES)
test_fuzz_libtarget_la_CPPFLAGS = $(CORE_CPPFLAGS)

check_PROGRAMS += test/fuzz/seeds
test_fuzz_seeds_SOURCES = test/fuzz/seeds.c
EXTRA_DIST += test/fuzz/run

# libFuzzer needs clang, whatever CC is.
FUZZ_CC = clang
FUZZ_FLAGS = -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -fprofile-instr-generate -fcoverage-mapping
FUZZ_WRAPPED = process_vm_readv process_vm_writev shmget shmat
fuzz_inputs = $(CORE_SOURCE_FILES) $(FUZZ_SOURCE_FILES)
fuzz_objects = $(patsubst %.c,%.fuzz.o,$(filter %.c,$(fuzz_inputs)))
CLEANFILES += test/fuzz/packets $(fuzz_objects)

%.fuzz.o: %.c $(filter %.h,$(fuzz_inputs)) config.h
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(FUZZ_CC) $(DEFS) -I. $(CORE_CPPFLAGS) -std=gnu11 $(FUZZ_FLAGS) -c -o $@ $<

test/fuzz/packets: $(fuzz_objects)
	$(AM_V_CCLD)$(FUZZ_CC) $(FUZZ_FLAGS) $(FUZZ_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(VERBS_LIBS) $(HWLOC_LIBS) -ldl
