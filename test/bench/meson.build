bench_common = static_library(
  'bench-common',
  'command_line.cpp',
  'team.cpp',
  include_directories: source_root,
  dependencies: threads,
)

bench = executable(
  'dapple-bench',
  'adapter.cpp',
  'floors.cpp',
  'latency.cpp',
  'main.cpp',
  'scale.cpp',
  'server.cpp',
  'stream.cpp',
  include_directories: source_root,
  link_with: bench_common,
  dependencies: [dat2_dep, dl, threads],
  override_options: unity_build,
)

upcall_bench = executable(
  'dapple-bench-upcall',
  'adapter.cpp',
  'upcall.cpp',
  cpp_args: '-DBENCH_KDAPL',
  include_directories: source_root,
  link_with: bench_common,
  dependencies: [kdat_dep, dl],
)

cost_programs = []
foreach name, front : {'2.0': [dat2_dep, '<dat2/udat.h>'], '1.2': [dat1_dep, '<dat/udat.h>']}
  cost_programs += executable(
    'dapple-cost-' + name,
    'cost.c',
    c_args: '-DDAT_HEADER=' + front[1],
    dependencies: front[0],
  )
endforeach

alias_target('benchmarks', bench, upcall_bench, cost_programs, have_verbs ? verbs_as_card : [])

# The benchmarks check their data, so a brief run of each is a test, and keeps them working.
test(
  'benchmarks',
  find_program('try-all'),
  args: [bench, upcall_bench, cost_programs],
  depends: plugins,
  suite: ['host', 'nosan'],
  is_parallel: false,
  timeout: 300,
)
test(
  'soak',
  find_program('bench.py'),
  args: ['--build', meson.project_build_root(), '--strict', 'soak'],
  depends: [bench, plugins],
  suite: 'long',
  is_parallel: false,
  timeout: 2000,
)
