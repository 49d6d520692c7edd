fmt = dependency('fmt', version: '>= 9')

# These touch no file and make no DAT call, so tests and fuzzers take them on their own.
kdapltest_parsers_dep = declare_dependency(
  link_with: static_library(
    'kdapltest-parsers',
    'arguments.cpp',
    'command.cpp',
    'matrix.cpp',
    'numbers.cpp',
    'plan.cpp',
    'wire.cpp',
    dependencies: [dat_base_dep, fmt],
  ),
  dependencies: [dat_base_dep, fmt],
)

# Everything but main(), which the tests also use to play a client of their own.
kdapltest_deps = [kdapltest_parsers_dep, kdat_dep, dat_base_dep, json, threads]
kdapltest_parts_dep = declare_dependency(
  link_with: static_library(
    'kdapltest-parts',
    'adapter.cpp',
    'client.cpp',
    'console.cpp',
    'control.cpp',
    'endpoint.cpp',
    'events.cpp',
    'fabric.cpp',
    'failure.cpp',
    'interruption.cpp',
    'limits.cpp',
    'performance.cpp',
    'report.cpp',
    'resources.cpp',
    'server.cpp',
    'server_log.cpp',
    'service_point.cpp',
    'session.cpp',
    'stream.cpp',
    'transaction.cpp',
    'worker.cpp',
    dependencies: kdapltest_deps,
  ),
  dependencies: kdapltest_deps,
)

kdapltest = executable(
  'kdapltest',
  'main.cpp',
  cpp_args: '-DDAPPLE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: kdapltest_parts_dep,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
  install: true,
)
