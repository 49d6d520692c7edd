if not have_verbs
  subdir_done()
endif

test(
  'verbs-maps',
  executable(
    'verbs-maps-test',
    'maps_test.cpp',
    verbs_wire_source,
    dependencies: [gtest_dep, dapl_provider_dep, ibverbs, rdmacm],
  ),
  suite: 'host',
)

verbs_test = executable(
  'verbs-test',
  'devices_test.cpp',
  'interposer.cpp',
  'quirks_test.cpp',
  'services_test.cpp',
  dependencies: [gtest_dep, test_support_dep, ibverbs, rdmacm],
  # The interposer stands between the plug-in and these libraries.
  export_dynamic: true,
)

# The guest's files are thrown away. In it, the stock dat.conf line must find no OpenFabrics library.
test(
  'verbs',
  guest,
  args: ['sh', '-c', 'rm -f /usr/lib/*/libdaplofa.so* && exec "$0"', verbs_test],
  env: {'DAT_OVERRIDE': meson.current_source_dir() / 'dat.conf'},
  depends: plugins,
  suite: 'guest',
  is_parallel: false,
  timeout: 1000,
)
