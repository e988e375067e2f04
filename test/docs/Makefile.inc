TESTS += test/docs/docs.tap
EXTRA_DIST += test/docs/docs.tap test/docs/messages.py
