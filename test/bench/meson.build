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
  'stream.cpp',
  include_directories: source_root,
  link_with: bench_common,
  dependencies: [dat2_dep, dl],
)
