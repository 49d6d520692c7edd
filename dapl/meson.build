core_sources = files(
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
  'endpoint/endpoint.cpp',
  'endpoint/endpoint_attributes.cpp',
  'endpoint/endpoint_completion.cpp',
  'endpoint/endpoint_connection.cpp',
  'endpoint/endpoint_posting.cpp',
  'endpoint/service_point.cpp',
  'endpoint/srq.cpp',
  'event/cno.cpp',
  'event/dispatcher.cpp',
  'event/evd.cpp',
  'ia/adapter.cpp',
  'ia/attributes.cpp',
  'ia/counters.cpp',
  'ia/failure.cpp',
  'ia/inventory.cpp',
  'ia/open_adapters.cpp',
  'memory/key_space.cpp',
  'memory/lmr.cpp',
  'memory/registration.cpp',
  'os/thread.cpp',
  'progress/lock.cpp',
  'progress/progress.cpp',
  'provider/address.cpp',
  'provider/descriptor.cpp',
  'provider/error.cpp',
  'provider/reactor.cpp',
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
  'provider/reject_mark.hpp',
  'provider/transport.hpp',
  'provider/work.hpp',
  subdir: 'dapple/dapl/provider',
)
install_headers('os/bell.hpp', 'os/thread.hpp', 'os/timespec.hpp', subdir: 'dapple/dapl/os')
install_headers(
  '../dat/base/cancel_state.hpp',
  '../dat/base/diagnostics.hpp',
  '../dat/base/export.hpp',
  subdir: 'dapple/dat/base',
)
