core_sources = files(
  'adapter.cpp',
  'api/bindings.cpp',
  'api/checks.cpp',
  'api/connections.cpp',
  'api/endpoints.cpp',
  'api/entry.cpp',
  'api/events.cpp',
  'api/extensions.cpp',
  'api/ia.cpp',
  'api/memory.cpp',
  'api/providers.cpp',
  'api/srqs.cpp',
  'api/transfers.cpp',
  'attributes.cpp',
  'cno.cpp',
  'counters.cpp',
  'dispatcher.cpp',
  'endpoint.cpp',
  'endpoint_attributes.cpp',
  'endpoint_completion.cpp',
  'endpoint_connection.cpp',
  'endpoint_posting.cpp',
  'evd.cpp',
  'failure.cpp',
  'inventory.cpp',
  'key_space.cpp',
  'lmr.cpp',
  'lock.cpp',
  'open_adapters.cpp',
  'progress.cpp',
  'provider/address.cpp',
  'provider/descriptor.cpp',
  'provider/error.cpp',
  'provider/reactor.cpp',
  'registration.cpp',
  'service_point.cpp',
  'srq.cpp',
  'threads.cpp',
)

version_parts = meson.project_version().split('.')

# Never unloaded: it owns threads, fork handlers and the tables that stale handles still point to.
dapl_core_lib = shared_library(
  'dapl-core',
  core_sources,
  cpp_args: [
    '-DDAPPLE_VERSION_MAJOR=' + version_parts[0],
    '-DDAPPLE_VERSION_MINOR=' + version_parts[1],
    # Both make a post longer.
    cpp.get_supported_arguments('-fno-tree-slp-vectorize', '-fno-devirtualize-speculatively'),
  ],
  dependencies: [dat_base_dep, boost, threads],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'core.map'],
  link_depends: 'core.map',
  install_rpath: '$ORIGIN',
  version: '2.0.0',
  install: true,
)
dapl_provider_dep = declare_dependency(link_with: dapl_core_lib, dependencies: [dat_base_dep, boost])

install_headers(
  'provider/address.hpp',
  'provider/connection.hpp',
  'provider/descriptor.hpp',
  'provider/error.hpp',
  'provider/key_table.hpp',
  'provider/memory.hpp',
  'provider/plugin.hpp',
  'provider/reactor.hpp',
  'provider/transport.hpp',
  'provider/work.hpp',
  subdir: 'dapple/dapl/provider',
)
install_headers(
  '../dat/base/diagnostics.hpp',
  '../dat/base/export.hpp',
  subdir: 'dapple/dat/base',
)
