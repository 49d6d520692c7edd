# The slower tests here, which build the project again, are stages of .ci/run.
test(
  'install',
  find_program('moved-tree'),
  args: meson.project_build_root(),
  depends: products,
  suite: ['host', 'nosan'],
  timeout: 300,
)
