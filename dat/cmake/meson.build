cmake_values = {
  'VERSION': meson.project_version(),
  'LIBDIR_TO_INCLUDEDIR': run_command(
    'realpath',
    '--canonicalize-missing',
    '--no-symlinks',
    '--relative-to=' + get_option('prefix') / get_option('libdir'),
    get_option('prefix') / get_option('includedir'),
    check: true,
  ).stdout().strip(),
}
foreach name : ['DappleConfig.cmake', 'DappleConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake/Dapple',
  )
endforeach
