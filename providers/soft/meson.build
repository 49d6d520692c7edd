soft_lib = static_library(
  'dapl-soft',
  'keys.cpp',
  dependencies: dapl_provider_dep,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
  install: true,
)
soft_dep = declare_dependency(link_with: soft_lib, dependencies: dapl_provider_dep)
