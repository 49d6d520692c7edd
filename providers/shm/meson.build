# What a peer needs to speak the protocol. The tests play one with it.
shm_wire_lib = static_library(
  'dapl-shm-wire',
  'handshake.cpp',
  'mapping.cpp',
  'socket.cpp',
  dependencies: dapl_provider_dep,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
shm_wire_dep = declare_dependency(link_with: shm_wire_lib, dependencies: dapl_provider_dep)

# The auto provider has the transport too.
shm_lib = static_library(
  'dapl-shm-transport',
  'channel.cpp',
  'connection.cpp',
  'direct_access.cpp',
  'fifo_reader.cpp',
  'fifo_writer.cpp',
  'listener.cpp',
  'peer.cpp',
  'region.cpp',
  'requester.cpp',
  'responder.cpp',
  'scheduler.cpp',
  'transport.cpp',
  dependencies: [soft_dep, shm_wire_dep],
  override_options: unity_build,
  cpp_args: short_path_args,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
shm_dep = declare_dependency(link_with: shm_lib, dependencies: [soft_dep, shm_wire_dep])

plugins += shared_library('dapl-shm', 'plugin.cpp', dependencies: shm_dep, kwargs: plugin_options)
