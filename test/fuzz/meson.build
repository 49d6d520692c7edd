# Here each target replays its corpus under the ordinary compiler; "run" does the fuzzing.
fuzz_replay = static_library('fuzz-replay', 'replay.cpp', include_directories: source_root, cpp_args: '-O0')

fuzz_targets = {
  'dat_conf': dat_base_dep,
  'iwarp_stream': tcp_protocol_dep,
  'kdapltest': kdapltest_parsers_dep,
  'shm_handshake': shm_wire_dep,
  'verbs_scm': declare_dependency(sources: verbs_scm_wire_source, dependencies: dapl_provider_dep),
  'verbs_setup': declare_dependency(sources: verbs_wire_source, dependencies: dapl_provider_dep),
}

foreach name, subject : fuzz_targets
  replay = executable(
    'replay-' + name,
    name + '.cpp',
    link_with: fuzz_replay,
    dependencies: subject,
    cpp_args: ['-O0', '-U_FORTIFY_SOURCE'],
  )
  test('fuzz-' + name, replay, args: files('corpus' / name + '.hex'), suite: 'host', timeout: 120)
endforeach
