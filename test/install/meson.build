# The slower tests here, which build the project again, are stages of .ci/run.
test(
  'install',
  find_program('moved-tree'),
  args: meson.project_build_root(),
  depends: [products, reference_pages, readme],
  suite: ['host', 'nosan'],
  timeout: 300,
)

test(
  'reference',
  find_program('reference'),
  args: meson.project_build_root() / 'dat',
  depends: [front_libs['dat2'], front_libs['dat'], front_libs['kdat']],
  suite: ['host', 'nosan'],
)
