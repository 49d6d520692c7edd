# How every plug-in is built. None is ever unloaded: librdmacm leaks descriptors if it is.
plugin_options = {
  'gnu_symbol_visibility': 'inlineshidden',
  'link_args': ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'plugin.map'],
  'link_depends': files('plugin.map'),
  'install_rpath': '$ORIGIN',
  'version': '2.0.0',
  'install': true,
}
plugins = []

subdir('soft')
subdir('tcp')
subdir('shm')
subdir('auto')
subdir('verbs')
