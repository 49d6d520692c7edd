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
  'far_host.cpp',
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

far_link_args = []
foreach call : ['psp_create', 'psp_create_any', 'rsp_create', 'csp_create', 'ep_connect']
  far_link_args += '-Wl,--wrap=dat_' + call
endforeach
far_host_dep = declare_dependency(
  link_whole: static_library('test-far-calls', 'far_calls.cpp', dependencies: test_support_dep),
  link_args: far_link_args,
)
