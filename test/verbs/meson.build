if not have_verbs
  subdir_done()
endif

test(
  'verbs-host',
  executable(
    'verbs-host-test',
    'host_test.cpp',
    'maps_test.cpp',
    verbs_scm_wire_source,
    verbs_settings_source,
    verbs_wire_source,
    dependencies: [gtest_dep, dapl_provider_dep, ibverbs, rdmacm],
  ),
  suite: 'host',
)

verbs_test = executable(
  'verbs-test',
  'cards.cpp',
  'cards_test.cpp',
  'devices_test.cpp',
  'interposer.cpp',
  'quirks_test.cpp',
  'scm_test.cpp',
  'services_test.cpp',
  'settings_test.cpp',
  'workers_test.cpp',
  verbs_scm_wire_source,
  dependencies: [gtest_dep, test_support_dep, boost, ibverbs, rdmacm],
  # The interposer stands between the plug-in and these libraries.
  export_dynamic: true,
)

verbs_as_card = shared_module(
  'verbs-as-card',
  'as_card.cpp',
  include_directories: source_root,
  dependencies: [dl, ibverbs.partial_dependency(includes: true, compile_args: true)],
)

# The guest's files are thrown away. In it, the stock dat.conf lines must find no OpenFabrics library.
without_openfabrics = ['sh', '-c', 'rm -f /usr/lib/*/libdaplo*.so* && exec "$0"']
verbs_test_env = {'DAT_OVERRIDE': meson.current_source_dir() / 'dat.conf'}
test(
  'verbs',
  guest,
  args: [without_openfabrics, verbs_test],
  env: verbs_test_env,
  kwargs: in_guest + {'depends': products},
)

# With no IP address on its interface but the link-local one, the device uses the scm set-up.
test(
  'conformance-scm',
  guest,
  args: ['sh', '-c', 'ip -4 address flush dev roce0 && exec "$@"', 'sh', check, 'rxe0', 'Soft-RoCE'],
  kwargs: in_guest,
)

foreach adapter, column : {'rxe0': 'Soft-RoCE', 'siw0': 'Soft-iWARP'}
  test(
    'conformance-' + adapter + '-linux-6.12',
    guest,
    args: ['--kernel', '6.12', check, adapter, column],
    kwargs: in_guest + {'suite': 'long', 'timeout': 1500},
  )
endforeach
test(
  'verbs-linux-6.12',
  guest,
  args: ['--kernel', '6.12', without_openfabrics, verbs_test],
  env: verbs_test_env,
  kwargs: in_guest + {'suite': 'long', 'timeout': 1500, 'depends': products},
)
