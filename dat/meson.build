dat_include = include_directories('include')
dat_include_dir = meson.current_source_dir() / 'include'

# Plug-ins keep pointers into this library and it registers fork handlers, so it never unloads.
# Its run path is where the registry looks for plug-ins.
dat_base_lib = shared_library(
  'dat-base',
  'base/diagnostics.cpp',
  'base/handle_arena.cpp',
  'base/names.cpp',
  'registry/announce.cpp',
  'registry/built_in.cpp',
  'registry/catalog.cpp',
  'registry/config_file.cpp',
  'registry/config_parser.cpp',
  'registry/config_tokenizer.cpp',
  'registry/foreign_handles.cpp',
  'registry/hardware.cpp',
  'registry/host.cpp',
  'registry/interfaces.cpp',
  'registry/library.cpp',
  'registry/locks.cpp',
  'registry/probe.cpp',
  'registry/providers.cpp',
  'registry/registry.cpp',
  include_directories: [source_root, dat_include],
  dependencies: [threads, dl],
  # Dapple's providers call nothing here to post or to poll.
  override_options: unity_build + ['unity_size=32', 'optimization=1'],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: [
    '-Wl,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'base/base.map',
  ],
  link_depends: 'base/base.map',
  build_rpath: '$ORIGIN/../providers/tcp:$ORIGIN/../providers/shm:$ORIGIN/../providers/auto:$ORIGIN/../providers/verbs',
  install_rpath: '$ORIGIN',
  version: '2.0.0',
  install: true,
)
dat_base_dep = declare_dependency(
  link_with: dat_base_lib,
  include_directories: [source_root, dat_include],
)

fronts = {
  'dat2': {
    'api': 'udapl_2_0',
    'version': '2.0.0',
    'description': 'uDAPL 2.0',
    'sources': ['front/version_2_calls.cpp', 'front/udapl_calls.cpp', 'front/udapl_2_calls.cpp'],
  },
  'dat': {
    'api': 'udapl_1_2',
    'version': '1.2.0',
    'description': 'uDAPL 1.2',
    'sources': ['front/udapl_calls.cpp', 'front/udapl_1_objects.cpp', 'front/udapl_1_transfer.cpp'],
  },
  'kdat': {
    'api': 'kdapl_2_0',
    'version': '2.0.0',
    'description': 'kDAPL 2.0',
    'sources': ['front/version_2_calls.cpp', 'front/kdapl_calls.cpp'],
  },
}

front_libs = {}
front_deps = {}
foreach name, front : fronts
  library = shared_library(
    name,
    'front/common_calls.cpp',
    'front/dapple_calls.cpp',
    front['sources'],
    cpp_args: ['-DDAT_FRONT=' + front['api'], '-fvisibility-inlines-hidden', short_path_args],
    dependencies: dat_base_dep,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'front' / name + '.map',
    link_depends: 'front' / name + '.map',
    install_rpath: '$ORIGIN',
    version: front['version'],
    install: true,
  )
  front_libs += {name: library}
  front_deps += {name: declare_dependency(link_with: library, include_directories: dat_include)}
  meson.override_dependency(name, front_deps[name])
  import('pkgconfig').generate(
    name: name,
    description: 'Dapple: the @0@ API'.format(front['description']),
    libraries: ['-L${libdir}', '-l' + name],
  )
endforeach

dat2_dep = front_deps['dat2']
dat1_dep = front_deps['dat']
kdat_dep = front_deps['kdat']

install_subdir('include/dat2', install_dir: get_option('includedir'))
install_subdir('include/dat', install_dir: get_option('includedir'))

subdir('cmake')
subdir('datinfo')
