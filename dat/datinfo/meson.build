json = dependency('nlohmann_json')

datinfo = executable(
  'datinfo',
  'check.cpp',
  'jobs.cpp',
  'jobs_text.cpp',
  'json_report.cpp',
  'link.cpp',
  'loopback.cpp',
  'main.cpp',
  'session.cpp',
  'survey.cpp',
  'table.cpp',
  'text_report.cpp',
  cpp_args: '-DDAPPLE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [dat_base_dep, dat2_dep, boost, dependency('fmt'), json],
  override_options: ['optimization=1'],
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
  install: true,
)
