# Helpers over the public DAT 2.0 API. They do not depend on GoogleTest, so any program can use them.
test_support = static_library(
  'test-support',
  'adapter.cpp',
  'background.cpp',
  'buffer.cpp',
  'child.cpp',
  'codes.cpp',
  'connection.cpp',
  'endpoint.cpp',
  'events.cpp',
  'network.cpp',
  'seccomp.cpp',
  'threads.cpp',
  include_directories: source_root,
  dependencies: [dat2_dep, dl, threads],
)

test_support_dep = declare_dependency(
  link_with: test_support,
  include_directories: source_root,
  dependencies: [dat2_dep, dl, threads],
)
