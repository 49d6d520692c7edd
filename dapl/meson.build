# Never unloaded: it owns threads, fork handlers and the tables that stale handles still point to.
dapl_core_lib = shared_library(
  'dapl-core',
  'provider/address.cpp',
  'provider/descriptor.cpp',
  'provider/error.cpp',
  'provider/reactor.cpp',
  dependencies: [dat_base_dep, boost, threads],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,-z,nodelete'],
  install_rpath: '$ORIGIN',
  version: '2.0.0',
  install: true,
)
dapl_provider_dep = declare_dependency(link_with: dapl_core_lib, dependencies: [dat_base_dep, boost])
