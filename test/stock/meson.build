stock_build = meson.project_build_root()

foreach adapter : ['tcp', 'shm', 'auto']
  test(
    'stock-' + adapter,
    find_program('on-host'),
    args: [stock_build, adapter],
    depends: products,
    suite: ['host', 'nosan'],
    timeout: 300,
  )
endforeach

# The judge must not pass a run that never happened.
test(
  'stock-judge',
  isolated,
  args: [files('run'), stock_build, 'dapple:tcp', 'dapple:none', '127.0.0.1', 'checked'],
  depends: products,
  should_fail: true,
  suite: ['host', 'nosan'],
)

if have_verbs
  test(
    'stock-guest',
    guest,
    args: [files('in-guest'), stock_build],
    depends: products,
    suite: 'guest',
    is_parallel: false,
    timeout: 1000,
  )
endif
