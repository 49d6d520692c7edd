# Helpers that include no DAT header, so that the tests of every API can use them.
test_system_dep = declare_dependency(
  link_with: static_library(
    'test-system',
    'failure.cpp',
    'network.cpp',
    'process.cpp',
    'temporary_file.cpp',
    'wait.cpp',
    cpp_args: '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
    include_directories: source_root,
  ),
  include_directories: source_root,
)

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
  'seccomp.cpp',
  'threads.cpp',
  include_directories: source_root,
  dependencies: [test_system_dep, dat2_dep, dl, threads],
)

test_support_dep = declare_dependency(
  link_with: test_support,
  include_directories: source_root,
  dependencies: [test_system_dep, dat2_dep, dl, threads],
)
