conformance = executable(
  'dat-conformance',
  'runner/main.cpp',
  'runner/report.cpp',
  'runner/supervisor.cpp',
  'peer/partner.cpp',
  'peer/roles.cpp',
  'peer/scenarios.cpp',
  'allocations.cpp',
  'features.cpp',
  'fixture.cpp',
  'adapter_test.cpp',
  'handle_test.cpp',
  'evd_test.cpp',
  'cno_test.cpp',
  'signal_test.cpp',
  'endpoint_test.cpp',
  'connection_test.cpp',
  'service_point_test.cpp',
  'state_table_test.cpp',
  'send_test.cpp',
  'rdma_test.cpp',
  'memory_test.cpp',
  'rmr_test.cpp',
  'srq_test.cpp',
  'extension_test.cpp',
  'limit_test.cpp',
  'promise_test.cpp',
  'ending_test.cpp',
  'consumer_test.cpp',
  dependencies: [gtest_dep, test_support_dep, far_host_dep],
  # OpenFabrics' libdat2 lacks some calls. Bound lazily, each fails only the tests that make it.
  link_args: '-Wl,-z,lazy',
  install_rpath: '$ORIGIN/../' + get_option('libdir'),
  install: true,
)

if not have_tests
  subdir_done()
endif

confine = executable('confine', 'confine.cpp', dependencies: test_support_dep)
check = [files('check-adapter'), conformance]
no_copies = '--deny-cross-process-copies'
ipv6 = {'DAT_OVERRIDE': meson.current_source_dir() / 'ipv6.conf'}
on_host = {'suite': 'host', 'depends': plugins, 'timeout': 600}
unsanitized = on_host + {'suite': ['host', 'nosan']}
in_guest = {'suite': 'guest', 'depends': plugins, 'timeout': 1000, 'is_parallel': false}

# One line for each adapter: its name, then its column in doc/features.md.
test('conformance-tcp', confine, args: [check, 'tcp', 'tcp'], kwargs: on_host)
test('conformance-ipv6', confine, args: [check, 'tcp-ipv6', 'tcp'], env: ipv6, kwargs: unsanitized)
test('conformance-shm', confine, args: [check, 'shm', 'shm'], kwargs: on_host)
test('conformance-shm-no-copies', confine, args: [no_copies, check, 'shm', 'shm'], kwargs: on_host)
# A host's own RDMA device must not take the place of shm and tcp. Without memfd, auto has only tcp.
software_auto = {'DAT_OVERRIDE': meson.current_source_dir() / 'auto.conf'}
test('conformance-auto', confine, args: [check, 'auto', 'tcp'], env: software_auto, kwargs: on_host)
test(
  'conformance-auto-over-tcp',
  confine,
  args: ['--deny-memory-files', check, 'auto', 'tcp'],
  env: software_auto,
  kwargs: unsanitized,
)
test('conformance-two-hosts', find_program('two-hosts'), args: conformance, kwargs: unsanitized)
if have_verbs
  test('conformance-peer-guest', guest, args: [files('with-peer'), conformance, 'rxe0', '192.0.2.1', 'siw0', '198.51.100.1'], kwargs: in_guest)
  test('conformance-rxe0', guest, args: [check, 'rxe0', 'Soft-RoCE'], kwargs: in_guest)
  test('conformance-siw0', guest, args: [check, 'siw0', 'Soft-iWARP'], kwargs: in_guest)
endif

check_runner = find_program('runner/check')
faulty_provider = shared_module(
  'faulty-provider',
  'runner/faulty_provider.cpp',
  dependencies: dat2_dep.partial_dependency(includes: true),
)
test(
  'conformance-runner',
  check_runner,
  args: [conformance, faulty_provider],
  depends: plugins,
  suite: ['host', 'nosan'],
  timeout: 120,
)
test(
  'conformance-openfabrics',
  guest,
  args: [check_runner.full_path(), conformance, '--openfabrics'],
  kwargs: in_guest,
)
