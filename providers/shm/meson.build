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

shm_plugin = shared_library(
  'dapl-shm',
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
  kwargs: plugin_options,
)
plugins += shm_plugin
