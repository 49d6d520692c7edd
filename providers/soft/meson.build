soft_lib = static_library(
  'dapl-soft',
  'acceptor.cpp',
  'keys.cpp',
  dependencies: dapl_provider_dep,
  override_options: unity_build,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
  install: true,
)
soft_dep = declare_dependency(link_with: soft_lib, dependencies: dapl_provider_dep)

install_headers(
  'acceptor.hpp',
  'causality.hpp',
  'keys.hpp',
  'matching.hpp',
  'placement.hpp',
  'transport.hpp',
  subdir: 'dapple/providers/soft',
)
meson.override_dependency('dapl-provider', soft_dep)
import('pkgconfig').generate(
  name: 'dapl-provider',
  description: 'Dapple: what a provider plug-in is built on',
  subdirs: ['.', 'dapple'],
  # A program has not loaded the core when it loads its first plug-in, so that must find it.
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-ldapl-soft', '-ldapl-core', '-ldat-base'],
)
