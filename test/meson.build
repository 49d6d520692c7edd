# A project that embeds Dapple gets these only by asking for them.
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())
conformance_option = get_option('conformance').disable_auto_if(meson.is_subproject())
gtest_main = dependency('gtest_main', required: tests_option)
have_tests = gtest_main.found()
if not have_tests
  gtest_main = dependency('gtest_main', required: conformance_option)
endif
have_conformance = gtest_main.found()
if not have_conformance
  subdir_done()
endif

# Optimising test code costs far more time than it saves. This provides main().
gtest_dep = declare_dependency(
  dependencies: [gtest_main, threads],
  include_directories: source_root,
  compile_args: ['-O0', '-U_FORTIFY_SOURCE'],
)

# Suites: "host" runs anywhere, and under the sanitizers unless it is in "nosan" too; "guest" needs
# QEMU; "long" takes minutes. The last two run only when named with --suite.
add_test_setup('quick', exclude_suites: ['guest', 'long'], is_default: not meson.is_subproject())

subdir('support')
subdir('guest')
subdir('conformance')
if not have_tests
  subdir_done()
endif

isolated = find_program('isolated')

subdir('verbs')
subdir('faults')
subdir('fuzz')
subdir('bench')
subdir('tcp')
subdir('shm')
subdir('kdapltest')
subdir('dat')
subdir('layer')
subdir('install')
subdir('stock')
subdir('core')
