# Copies of two programs with faults built in.
wrapped_calls = [
  'dat_cr_accept',
  'dat_ep_create',
  'dat_ep_modify',
  'dat_ep_post_recv',
  'dat_ep_post_send',
  'dat_evd_kcreate',
  'dat_evd_modify_upcall',
  'dat_ia_close',
  'dat_ia_openv',
  'dat_ia_query',
  'dat_lmr_kcreate',
  'dat_psp_create',
  'dat_psp_create_any',
  'dat_pz_create',
  'raise',
]
kdapltest_failing = executable(
  'kdapltest-failing',
  'failing_calls.cpp',
  objects: kdapltest.extract_objects('main.cpp'),
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped_calls),
  dependencies: kdapltest_parts_dep,
)
blockstore_target_gated = executable(
  'blockstore-target-gated',
  'gated_disk.cpp',
  objects: blockstore_target.extract_objects('blockstore/target.cpp'),
  link_args: '-Wl,--wrap=fdatasync',
  dependencies: [kdat_dep, threads],
)

kdapl_tests = executable(
  'kdapl-tests',
  'examples_test.cpp',
  'fabric_test.cpp',
  'kdapl_fixture.cpp',
  'memory_test.cpp',
  'parsers_test.cpp',
  'program_test.cpp',
  'server_test.cpp',
  'site.cpp',
  'upcall_test.cpp',
  dependencies: [gtest_dep, test_system_dep, kdapltest_parts_dep],
)
kdapl_programs = [
  blockstore_client,
  blockstore_target,
  blockstore_target_gated,
  kdapltest,
  kdapltest_failing,
  pingpong,
] + plugins

foreach name, filter : {
  'kdapl': 'Upcalls.*:Memory.*',
  'kdapltest-parsers': 'Command.*:Script.*:Wire.*:Histogram.*:Matrix.*:Text.*:Budget.*:Qualifiers.*',
  'kdapltest': 'Program.*:AnyProvider.*',
  'kdapltest-server': 'Server.*:Crowd.*',
  'examples': 'PingPong.*:BlockStore.*',
}
  test(
    name,
    kdapl_tests,
    args: '--gtest_filter=' + filter,
    depends: kdapl_programs,
    suite: 'host',
    timeout: 300,
  )
endforeach

# It compares rates, so it runs alone and without a sanitizer.
test(
  'kdapltest-fabric',
  kdapl_tests,
  args: '--gtest_filter=Fabric.*',
  depends: kdapl_programs,
  suite: ['host', 'nosan'],
  is_parallel: false,
  timeout: 300,
)

test(
  'kdapltest-stock',
  isolated,
  args: [kdapl_tests, '--gtest_filter=Stock.*'],
  depends: [kdapl_programs, products],
  suite: ['host', 'nosan'],
  timeout: 300,
)

if have_verbs
  test(
    'kdapl-verbs',
    guest,
    args: [
      '--roce-name',
      'mthca0',
      kdapl_tests,
      '--gtest_filter=Upcalls.*:Memory.*:Guest.*:BlockStore.RoundTrips*',
    ],
    depends: kdapl_programs,
    suite: 'guest',
    is_parallel: false,
    timeout: 1000,
  )
endif
