shm_test = executable(
  'shm-test',
  'format_test.cpp',
  'mock_peer.cpp',
  'mock_peer_test.cpp',
  'pacer_test.cpp',
  'process_test.cpp',
  dependencies: [gtest_dep, test_support_dep, shm_wire_dep],
)
test('shm', shm_test, args: '--gtest_filter=-Patience.*', suite: 'host', depends: plugins, timeout: 300)
test('shm-patience', shm_test, args: '--gtest_filter=Patience.*', suite: ['host', 'nosan'], depends: plugins, timeout: 300)
