plugins += shared_library(
  'dapl-auto',
  'transport.cpp',
  dependencies: [shm_dep, tcp_dep],
  kwargs: plugin_options,
)
