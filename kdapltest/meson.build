fmt = dependency('fmt', version: '>= 9')

# The time of a test goes into the library, so this is built for a quick first run.
kdapltest_options = unity_build + ['unity_size=32', 'optimization=1']

# It names uDAPL's types, so it cannot share a batch with files that include kdat.h.
kdapltest_failure = static_library(
  'kdapltest-failure',
  'failure.cpp',
  dependencies: [dat_base_dep, fmt],
  override_options: kdapltest_options,
)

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
    override_options: kdapltest_options,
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
    link_with: kdapltest_failure,
    dependencies: kdapltest_deps,
    override_options: kdapltest_options,
  ),
  dependencies: kdapltest_deps,
)

kdapltest = executable(
  'kdapltest',
  'main.cpp',
  cpp_args: '-DDAPPLE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: kdapltest_parts_dep,
  override_options: ['optimization=1'],
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
  install: true,
)
