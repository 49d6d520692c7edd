dat_include = include_directories('include')

# Plug-ins keep pointers into this library and it registers fork handlers, so it never unloads.
dat_base_lib = shared_library(
  'dat-base',
  'base/diagnostics.cpp',
  'base/handle_arena.cpp',
  'base/names.cpp',
  include_directories: [source_root, dat_include],
  dependencies: [threads, dl],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,-z,nodelete'],
  version: '2.0.0',
  install: true,
)
dat_base_dep = declare_dependency(
  link_with: dat_base_lib,
  include_directories: [source_root, dat_include],
)

dat2_dep = declare_dependency(include_directories: dat_include)
