layer_test = executable(
  'layer-test',
  'examples_test.cpp',
  'layer_test.cpp',
  dependencies: [gtest_dep, test_system_dep, dat2_dep],
  override_options: unity_build,
)
layer_needs = [kv_client, kv_server, pingpong_cpp, plugins]
test('layer', layer_test, depends: layer_needs, suite: 'host', timeout: 300)
if have_verbs
  test(
    'layer-guest',
    guest,
    args: [layer_test, '--gtest_filter=Example.*:KeyValue.*'],
    depends: layer_needs,
    suite: 'guest',
    is_parallel: false,
    timeout: 1000,
  )
endif

test(
  'layer-cost',
  find_program('post-cost'),
  args: executable(
    'layer-post-cost',
    'post_cost.cpp',
    dependencies: dat2_dep,
    override_options: ['optimization=2', 'b_coverage=false'],
  ),
  depends: plugins,
  suite: ['host', 'nosan'],
  timeout: 120,
)
