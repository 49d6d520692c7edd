# The parsers touch no file and no DAT library, so tests and fuzzers take them on their own.
kdapltest_parser_sources = files('command.cpp', 'plan.cpp', 'text.cpp', 'wire.cpp')
kdapltest_parsers_dep = declare_dependency(
  link_with: static_library('kdapltest-parsers', kdapltest_parser_sources, include_directories: source_root),
  include_directories: source_root,
)
