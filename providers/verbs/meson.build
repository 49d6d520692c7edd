ibverbs = dependency('libibverbs', version: '>=1.13', required: get_option('verbs'))
rdmacm = dependency('librdmacm', required: get_option('verbs'))
have_verbs = ibverbs.found() and rdmacm.found()

# These need no rdma-core, so they are tested and fuzzed everywhere.
verbs_wire_source = files('rdma_cm/wire.cpp')
verbs_scm_wire_source = files('scm/wire.cpp')
verbs_settings_source = files('settings.cpp')

if have_verbs
  verbs_plugin = shared_library(
    'dapl-verbs',
    'abandoned.cpp',
    'adapter.cpp',
    'async_events.cpp',
    'completions.cpp',
    'connection.cpp',
    'datagram.cpp',
    'device.cpp',
    'handles.cpp',
    'location.cpp',
    'memory.cpp',
    'queue_pair.cpp',
    'rdma_cm/connect_thread.cpp',
    'rdma_cm/handshake.cpp',
    'rdma_cm/listener.cpp',
    'rdma_cm/manager.cpp',
    'receive_queue.cpp',
    'scm/handshake.cpp',
    'scm/listener.cpp',
    'scm/socket.cpp',
    'send_queue.cpp',
    'shared_queue.cpp',
    'sigpipe_guard.cpp',
    'transport.cpp',
    'usage.cpp',
    verbs_scm_wire_source,
    verbs_settings_source,
    verbs_wire_source,
    dependencies: [soft_dep, ibverbs, rdmacm, threads],
    # Vector code for two adjacent counters makes a post longer.
    cpp_args: cpp.get_supported_arguments('-fno-tree-slp-vectorize'),
    kwargs: plugin_options,
  )
  plugins += verbs_plugin
else
  message('Building without the verbs provider: it needs libibverbs-dev and librdmacm-dev')
endif
