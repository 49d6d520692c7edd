# Each example also builds on its own, by the command at the top of its file.
pingpong = executable('pingpong', 'pingpong.c', dependencies: dat2_dep)
blockstore_target = executable(
  'blockstore-target',
  'blockstore/target.cpp',
  dependencies: [kdat_dep, threads],
)
blockstore_client = executable(
  'blockstore-client',
  'blockstore/client.cpp',
  dependencies: [kdat_dep, threads],
)
packet_plugin = shared_module('dapl-packet', 'provider/packet.cpp', dependencies: soft_dep)
