# Each example also builds on its own, by the command at the top of its file.
pingpong = executable('pingpong', 'pingpong.c', dependencies: dat2_dep)

# These are built to be tested, so optimising them would only take time.
plain = ['optimization=0']
pingpong_cpp = executable('pingpong-cpp', 'pingpong.cpp', dependencies: dat2_dep, override_options: plain)
kv_server = executable('kv-server', 'kvstore/server.cpp', dependencies: dat2_dep, override_options: plain)
kv_client = executable('kv-client', 'kvstore/client.cpp', dependencies: dat2_dep, override_options: plain)
blockstore_target = executable(
  'blockstore-target',
  'blockstore/target.cpp',
  dependencies: [kdat_dep, threads],
  override_options: plain,
)
blockstore_client = executable(
  'blockstore-client',
  'blockstore/client.cpp',
  dependencies: [kdat_dep, threads],
  override_options: plain,
)
packet_plugin = shared_module('dapl-packet', 'provider/packet.cpp', dependencies: soft_dep)
