# The first argument of a test that needs an RDMA device; see doc/testing.md.
guest = find_program('run')
