scripted_provider = shared_library(
  'scripted-provider',
  'scripted_provider.cpp',
  dependencies: [soft_dep, threads],
  gnu_symbol_visibility: 'inlineshidden',
)
configure_file(
  input: 'providers.conf.in',
  output: 'providers.conf',
  configuration: {'scripted': scripted_provider.full_path(), 'packet': packet_plugin.full_path()},
)
with_providers = {'DAT_OVERRIDE': meson.current_build_dir() / 'providers.conf'}

core_test = executable(
  'core-test',
  'containers_test.cpp',
  'datagram_peers_test.cpp',
  'errno_map_test.cpp',
  'reports_test.cpp',
  link_with: scripted_provider,
  dependencies: [gtest_dep, test_support_dep, dapl_provider_dep],
)
test('core', core_test, env: with_providers, suite: 'host', timeout: 300)

# The library does not export what this tests.
poller_test = executable(
  'poller-test',
  'poller_test.cpp',
  objects: dapl_core_lib.extract_all_objects(recursive: false),
  dependencies: [gtest_dep, dat_base_dep, boost, threads],
)
test('poller', poller_test, suite: 'host')

state_diagram = executable('state-diagram', 'state_diagram.cpp', dependencies: dat_base_dep)
test('state-diagram', state_diagram, args: files('../../doc/states.md'), suite: 'host')

test(
  'conformance-example-provider',
  confine,
  args: [conformance, 'packet'],
  env: with_providers,
  depends: packet_plugin,
  suite: ['host', 'nosan'],
  timeout: 600,
)
