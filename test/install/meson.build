# An instrumented porting kit needs libgcov, which a provider built against it does not link.
if get_option('b_coverage')
  subdir_done()
endif

# The slower tests here, which build the project again, are stages of .ci/run.
test(
  'install',
  find_program('moved-tree'),
  args: meson.project_build_root(),
  depends: products,
  suite: ['host', 'nosan'],
  timeout: 300,
)
