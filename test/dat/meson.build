# Each API has its own test program, since a source file can see only one of them.
environment_dep = declare_dependency(
  link_with: static_library(
    'dat-test-environment',
    'environment.cpp',
    cpp_args: '-O0',
    include_directories: source_root,
  ),
  dependencies: [gtest_dep, test_system_dep],
)

helpers = [
  datinfo,
  executable('exchange', 'exchange.c', include_directories: source_root, dependencies: dl),
  shared_module('foreign-provider', 'foreign_provider.c', include_directories: [source_root, dat_include]),
]
foreach api, front : {
  'udapl2': ['dat2/udat.h', dat2_dep],
  'udapl1': ['dat/udat.h', dat1_dep],
  'kdapl': ['dat2/kdat.h', kdat_dep],
}
  helpers += shared_library(
    'peer-' + api,
    'peer.c',
    c_args: '-DPEER_API="@0@"'.format(front[0]),
    include_directories: source_root,
    dependencies: front[1],
  )
endforeach

cc = meson.get_compiler('c')
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
dat_test = executable(
  'dat-test',
  'config_test.cpp',
  'diagnostics_test.cpp',
  'programs_test.cpp',
  'registry_test.cpp',
  'interfaces_test.cpp',
  'foreign_test.cpp',
  cpp_args: '-DSYSTEM_LIBRARIES="/usr/lib/@0@"'.format(multiarch),
  dependencies: [environment_dep, test_support_dep, dapl_provider_dep],
)

needs = [plugins, helpers]
# A sanitizer's own locks do not survive a fork from a busy process, and UBSan needs descriptors.
beyond_sanitizers = 'Fork.*:Datinfo.ALackOfDescriptors*'
test('dat', dat_test, args: '--gtest_filter=-Guest.*:' + beyond_sanitizers, depends: needs, suite: 'host', timeout: 300)
test('dat-unsanitized', dat_test, args: '--gtest_filter=' + beyond_sanitizers, depends: needs, suite: ['host', 'nosan'], timeout: 120)
if have_verbs
  test(
    'dat-guest',
    guest,
    args: [dat_test, '--gtest_filter=Guest.*'],
    depends: needs,
    suite: 'guest',
    is_parallel: false,
    timeout: 1000,
  )
endif

foreach name, front : {'udapl_1': dat1_dep, 'kdapl': kdat_dep}
  program = executable(name + '-test', name + '_test.cpp', dependencies: [environment_dep, front])
  test('dat-' + name, program, depends: plugins, suite: 'host', timeout: 300)
endforeach

foreach check : ['alone', 'distribution', 'exports', 'names']
  test(
    'dat-headers-' + check,
    find_program('headers_test.py'),
    args: [check, ' '.join(cc.cmd_array()), ' '.join(cpp.cmd_array()), meson.project_build_root() / 'dat'],
    depends: [front_libs['dat2'], front_libs['dat'], front_libs['kdat']],
    suite: ['host', 'nosan'],
    timeout: 120,
  )
endforeach
