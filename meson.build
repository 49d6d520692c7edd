project(
  'dapple',
  ['c', 'cpp'],
  version: '2.0.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.0.0',
  default_options: [
    'cpp_std=c++20',
    'c_std=gnu11',
    'optimization=2',
    'debug=false',
    'warning_level=2',
    'pkgconfig.relocatable=true',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  cpp.get_supported_arguments(
    '-Wformat-security',
    '-Wnon-virtual-dtor',
    '-Wshadow',
    '-Wno-missing-field-initializers',
  ),
  language: 'cpp',
)

threads = dependency('threads')
dl = dependency('dl')
# The library never aborts, so Boost's assertions are kept for the sanitizer builds.
boost = declare_dependency(
  dependencies: dependency('boost'),
  compile_args: get_option('b_sanitize') == 'none' ? '-DBOOST_DISABLE_ASSERTS' : [],
)

cpp.has_header('valgrind/memcheck.h', required: true)

# Most of a small file's compile time goes into the headers, so the files are compiled in batches.
unity_build = ['unity=on', 'unity_size=16']

# Each of these turns off an optimisation that makes a post or a poll longer.
short_path_args = cpp.get_supported_arguments(
  '-fno-tree-slp-vectorize',
  '-fno-devirtualize-speculatively',
  '--param=logical-op-non-short-circuit=0',
)

# Internal headers are named from the top of the tree, as in "dapl/provider/transport.hpp".
source_root = include_directories('.')

subdir('dat')
subdir('dapl')
subdir('providers')
subdir('kdapltest')
subdir('doc')

# What a user runs, as opposed to tests and examples.
products = [front_libs['dat2'], front_libs['dat'], front_libs['kdat'], datinfo, kdapltest] + plugins
alias_target('programs', products)

subdir('test')

summary(
  {
    'verbs provider (needs rdma-core)': have_verbs,
    'conformance suite (needs GoogleTest)': have_conformance,
    'tests and benchmarks (need GoogleTest)': have_tests,
  },
  bool_yn: true,
)
