conformance = executable(
  'dat-conformance',
  'runner/main.cpp',
  'runner/report.cpp',
  'runner/supervisor.cpp',
  'allocations.cpp',
  'features.cpp',
  'fixture.cpp',
  'adapter_test.cpp',
  'handle_test.cpp',
  'evd_test.cpp',
  'cno_test.cpp',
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
  'consumer_test.cpp',
  dependencies: [gtest_dep, test_support_dep],
  # OpenFabrics' libdat2 lacks some calls. Bound lazily, each fails only the tests that make it.
  link_args: ['-Wl,-z,lazy'],
  install_rpath: '$ORIGIN/../' + get_option('libdir'),
  install: true,
)

confine = executable('confine', 'confine.cpp', dependencies: test_support_dep)

on_host = {'suite': 'host', 'depends': plugins, 'timeout': 600}
ipv6 = {'DAT_OVERRIDE': meson.current_source_dir() / 'ipv6.conf'}
no_copies = '--deny-cross-process-copies'
test('conformance-tcp', confine, args: [conformance, 'tcp'], kwargs: on_host)
test('conformance-tcp-ipv6', confine, args: [conformance, 'tcp-ipv6'], env: ipv6, kwargs: on_host)
test('conformance-shm', confine, args: [conformance, 'shm'], kwargs: on_host)
test('conformance-shm-no-copies', confine, args: [no_copies, conformance, 'shm'], kwargs: on_host)

if get_variable('have_verbs', false)
  in_guest = {'suite': 'guest', 'depends': plugins, 'timeout': 1000, 'is_parallel': false}
  test('conformance-rxe0', guest, args: [conformance, 'rxe0'], kwargs: in_guest)
  test('conformance-siw0', guest, args: [conformance, 'siw0'], kwargs: in_guest)
endif
