fmt = dependency('fmt', version: '>= 9')

# The parsers touch no file and no DAT library, so tests and fuzzers take them on their own.
kdapltest_parser_sources = files('arguments.cpp', 'command.cpp', 'plan.cpp', 'wire.cpp')
kdapltest_parsers_dep = declare_dependency(
  link_with: static_library('kdapltest-parsers', kdapltest_parser_sources, include_directories: source_root, dependencies: fmt),
  include_directories: source_root,
  dependencies: fmt,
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
