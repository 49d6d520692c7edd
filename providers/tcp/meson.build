isal = dependency('libisal')

# The protocol, which needs no socket, is a library of its own for the tests and the fuzzer.
tcp_protocol_sources = files('completion.cpp', 'inbound.cpp', 'mpa.cpp', 'outbound.cpp', 'wire.cpp')
tcp_protocol_lib = static_library(
  'dapl-iwarp',
  tcp_protocol_sources,
  dependencies: [soft_dep, isal],
  override_options: unity_build,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
tcp_protocol_dep = declare_dependency(link_with: tcp_protocol_lib, dependencies: [soft_dep, isal])

# The auto provider has the transport too.
tcp_lib = static_library(
  'dapl-tcp-transport',
  'closer.cpp',
  'connection.cpp',
  'disconnect.cpp',
  'handshake.cpp',
  'listener.cpp',
  'settings.cpp',
  'socket.cpp',
  'transport.cpp',
  dependencies: tcp_protocol_dep,
  override_options: unity_build,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
tcp_dep = declare_dependency(link_with: tcp_lib, dependencies: tcp_protocol_dep)

plugins += shared_library('dapl-tcp', 'plugin.cpp', dependencies: tcp_dep, kwargs: plugin_options)
