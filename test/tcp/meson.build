tcp_test = executable(
  'tcp-test',
  'flow_test.cpp',
  'mock_peer.cpp',
  'peer_test.cpp',
  'protocol_test.cpp',
  'setup_test.cpp',
  'wireshark_test.cpp',
  dependencies: [gtest_dep, test_support_dep, tcp_protocol_dep],
)
test('tcp', tcp_test, suite: 'host', depends: plugins, timeout: 300)
