# A project that embeds Dapple gets its tests only by asking for them.
want_tests = get_option('tests').disable_auto_if(meson.is_subproject())
gtest_main = dependency('gtest_main', required: want_tests)
if not gtest_main.found()
  message('Leaving out the tests and benchmarks: GoogleTest is missing, or they are disabled')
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
subdir('bench')
subdir('conformance')
