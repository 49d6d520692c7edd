json = dependency('nlohmann_json')

datinfo = executable(
  'datinfo',
  'check.cpp',
  'json_report.cpp',
  'link.cpp',
  'loopback.cpp',
  'main.cpp',
  'session.cpp',
  'survey.cpp',
  'text_report.cpp',
  cpp_args: '-DDAPPLE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [dat_base_dep, dat2_dep, json],
  override_options: ['optimization=1'],
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
  install: true,
)
