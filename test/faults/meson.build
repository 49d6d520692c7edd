faults_common = static_library(
  'faults-common',
  'census.cpp',
  'node.cpp',
  'nursery.cpp',
  dependencies: test_support_dep,
  cpp_args: '-O1',
)

faults_setting = static_library('faults-setting', 'setting.cpp', dependencies: [gtest_dep, test_support_dep])

exchange = executable('exchange', 'exchange.cpp', dependencies: test_support_dep)

faults = executable(
  'faults',
  'auto.cpp',
  'delivery.cpp',
  'direct_access.cpp',
  'field_cases.cpp',
  'forks.cpp',
  'habits.cpp',
  'jobs.cpp',
  'links.cpp',
  'model_lockstep.cpp',
  'model_walk.cpp',
  'peer_death.cpp',
  'resources.cpp',
  'threads.cpp',
  'workers.cpp',
  link_with: [faults_common, faults_setting],
  dependencies: [gtest_dep, test_support_dep, far_host_dep],
)

# A program of its own, since it replaces operator new.
faults_injection = executable(
  'faults-injection',
  'injection.cpp',
  'injector.cpp',
  link_with: [faults_common, faults_setting],
  dependencies: [gtest_dep, test_support_dep, far_host_dep],
)

faults_in_guest = ['sh', '-c', '"$0" && "$1"', faults, faults_injection]
long_form = {'DAPPLE_LONG': '1'}

foreach name, program : {'faults': faults, 'faults-injection': faults_injection}
  test(name, program, depends: [plugins, exchange, datinfo, pingpong], suite: 'host', timeout: 600)
  test(
    name + '-two-hosts',
    program,
    args: '--gtest_filter=*/auto',
    env: {'DAPPLE_FAR_PEERS': '1'},
    depends: plugins,
    suite: 'host',
    timeout: 600,
  )
endforeach

# The consumer is checked, and the libraries are as they would be installed.
if get_option('b_sanitize') == 'none'
  exchange_tsan = executable(
    'exchange-tsan',
    'exchange.cpp',
    '../support/background.cpp',
    '../support/buffer.cpp',
    cpp_args: ['-fsanitize=thread', '-O0'],
    link_args: '-fsanitize=thread',
    dependencies: test_support_dep,
  )
  memcheck = ['--quiet', '--error-exitcode=9', '--leak-check=full', '--fair-sched=yes', exchange]
  checked = {'depends': plugins, 'suite': 'host', 'timeout': 300}
  foreach adapter : ['tcp', 'shm']
    test('memcheck-' + adapter, find_program('valgrind'), args: [memcheck, adapter], kwargs: checked)
    # GCC 12's sanitizers cannot place their shadow memory under recent kernels' wider randomisation.
    test('tsan-' + adapter, find_program('setarch'), args: ['-R', exchange_tsan, adapter, 'threaded'], kwargs: checked)
  endforeach
endif

test('faults-long', faults, env: long_form, depends: plugins, suite: 'long', timeout: 7200)

if have_verbs
  test('faults-guest', guest, args: faults_in_guest, depends: plugins, suite: 'guest', is_parallel: false, timeout: 1000)
  test(
    'faults-guest-long',
    guest,
    args: ['--seconds', '3600', faults_in_guest],
    env: long_form,
    depends: plugins,
    suite: 'long',
    is_parallel: false,
    timeout: 3700,
  )
endif
