#include "dapl/ia/counters.hpp"

#include "dapl/endpoint/endpoint.hpp"

namespace dapl {
namespace {

#define DAPL_COUNTER(index, value) \
  Counter { index, #index, value }

CounterSet counters_of(Adapter& adapter) {
  Inventory& inventory = adapter.inventory();
  const Tally& tally = adapter.tally();
  const auto made = [&](DAT_HANDLE_TYPE type) { return inventory[type].created; };
  const auto freed = [&](DAT_HANDLE_TYPE type) { return made(type) - inventory[type].count.live; };
  return {
      DCNT_IA_ALL_COUNTERS,
      {
          DAPL_COUNTER(DCNT_IA_PZ_CREATE, made(DAT_HANDLE_TYPE_PZ)),
          DAPL_COUNTER(DCNT_IA_PZ_FREE, freed(DAT_HANDLE_TYPE_PZ)),
          DAPL_COUNTER(DCNT_IA_LMR_CREATE, made(DAT_HANDLE_TYPE_LMR)),
          DAPL_COUNTER(DCNT_IA_LMR_FREE, freed(DAT_HANDLE_TYPE_LMR)),
          DAPL_COUNTER(DCNT_IA_RMR_CREATE, made(DAT_HANDLE_TYPE_RMR)),
          DAPL_COUNTER(DCNT_IA_RMR_FREE, freed(DAT_HANDLE_TYPE_RMR)),
          DAPL_COUNTER(DCNT_IA_PSP_CREATE, made(DAT_HANDLE_TYPE_PSP) - tally.any_qualifier_listens),
          DAPL_COUNTER(DCNT_IA_PSP_CREATE_ANY, tally.any_qualifier_listens),
          DAPL_COUNTER(DCNT_IA_PSP_FREE, freed(DAT_HANDLE_TYPE_PSP)),
          DAPL_COUNTER(DCNT_IA_RSP_CREATE, made(DAT_HANDLE_TYPE_RSP)),
          DAPL_COUNTER(DCNT_IA_RSP_FREE, freed(DAT_HANDLE_TYPE_RSP)),
          DAPL_COUNTER(DCNT_IA_EVD_CREATE, made(DAT_HANDLE_TYPE_EVD)),
          DAPL_COUNTER(DCNT_IA_EVD_FREE, freed(DAT_HANDLE_TYPE_EVD)),
          DAPL_COUNTER(DCNT_IA_EP_CREATE, made(DAT_HANDLE_TYPE_EP)),
          DAPL_COUNTER(DCNT_IA_EP_FREE, freed(DAT_HANDLE_TYPE_EP)),
          DAPL_COUNTER(DCNT_IA_SRQ_CREATE, made(DAT_HANDLE_TYPE_SRQ)),
          DAPL_COUNTER(DCNT_IA_SRQ_FREE, freed(DAT_HANDLE_TYPE_SRQ)),
          DAPL_COUNTER(DCNT_IA_SP_CR, made(DAT_HANDLE_TYPE_CR)),
          DAPL_COUNTER(DCNT_IA_SP_CR_ACCEPTED, tally.accepts),
          DAPL_COUNTER(DCNT_IA_SP_CR_REJECTED, tally.rejects),
          DAPL_COUNTER(DCNT_IA_ASYNC_ERROR, tally.async_events),
          DAPL_COUNTER(DCNT_IA_ASYNC_QP_ERROR, tally.device_errors),
          DAPL_COUNTER(DCNT_IA_CM_LISTEN, made(DAT_HANDLE_TYPE_PSP) + made(DAT_HANDLE_TYPE_RSP) +
                                              made(DAT_HANDLE_TYPE_CSP)),
          DAPL_COUNTER(DCNT_IA_CM_REQ_TX, tally.connects),
          DAPL_COUNTER(DCNT_IA_CM_REQ_RX, made(DAT_HANDLE_TYPE_CR) + tally.requests_dropped),
          DAPL_COUNTER(DCNT_IA_CM_REP_TX, tally.accepts),
          DAPL_COUNTER(DCNT_IA_CM_USER_REJ_TX, tally.rejects),
          DAPL_COUNTER(DCNT_IA_CM_USER_REJ_RX, tally.peer_rejections),
          DAPL_COUNTER(DCNT_IA_CM_ACTIVE_EST, tally.established_actively),
          DAPL_COUNTER(DCNT_IA_CM_PASSIVE_EST, tally.established_passively),
          DAPL_COUNTER(DCNT_IA_CM_ERR, tally.failures),
          DAPL_COUNTER(DCNT_IA_CM_ERR_REQ_FULLQ, tally.requests_dropped),
          DAPL_COUNTER(DCNT_IA_CM_ERR_REFUSED, tally.refusals),
          DAPL_COUNTER(DCNT_IA_CM_ERR_TIMEOUT, tally.time_outs),
      }};
}

CounterSet counters_of(const Endpoint& endpoint) {
  using enum Operation;
  const OperationVolumes posted = endpoint.posted();
  const auto& arrived = endpoint.completed().arrived;
  const Volume sends = Volume(posted[send]) += posted[send_invalidate];
  const Volume messages = Volume(arrived[Arrival::Kind::send]) +=
      arrived[Arrival::Kind::send_invalidate];
  const bool datagram = endpoint.attributes().service() == Service::datagram;
  const Volume connected_messages = datagram ? Volume{} : messages;
  const Volume datagrams = datagram ? messages : Volume{};
  return {
      DCNT_EP_ALL_COUNTERS,
      {
          DAPL_COUNTER(DCNT_EP_CONNECT, endpoint.connector().connects()),
          DAPL_COUNTER(DCNT_EP_DISCONNECT, endpoint.disconnects()),
          DAPL_COUNTER(DCNT_EP_POST_SEND, sends.operations),
          DAPL_COUNTER(DCNT_EP_POST_SEND_DATA, sends.bytes),
          DAPL_COUNTER(DCNT_EP_POST_SEND_UD, posted[send_datagram].operations),
          DAPL_COUNTER(DCNT_EP_POST_SEND_UD_DATA, posted[send_datagram].bytes),
          DAPL_COUNTER(DCNT_EP_POST_RECV, posted[receive].operations),
          DAPL_COUNTER(DCNT_EP_POST_RECV_DATA, posted[receive].bytes),
          DAPL_COUNTER(DCNT_EP_POST_WRITE, posted[write].operations),
          DAPL_COUNTER(DCNT_EP_POST_WRITE_DATA, posted[write].bytes),
          DAPL_COUNTER(DCNT_EP_POST_WRITE_IMM, posted[write_immediate].operations),
          DAPL_COUNTER(DCNT_EP_POST_WRITE_IMM_DATA, posted[write_immediate].bytes),
          DAPL_COUNTER(DCNT_EP_POST_READ, posted[read].operations),
          DAPL_COUNTER(DCNT_EP_POST_READ_DATA, posted[read].bytes),
          DAPL_COUNTER(DCNT_EP_POST_CMP_SWAP, posted[compare_swap].operations),
          DAPL_COUNTER(DCNT_EP_POST_FETCH_ADD, posted[fetch_add].operations),
          DAPL_COUNTER(DCNT_EP_RECV, connected_messages.operations),
          DAPL_COUNTER(DCNT_EP_RECV_DATA, connected_messages.bytes),
          DAPL_COUNTER(DCNT_EP_RECV_UD, datagrams.operations),
          DAPL_COUNTER(DCNT_EP_RECV_UD_DATA, datagrams.bytes),
          DAPL_COUNTER(DCNT_EP_RECV_IMM, arrived[Arrival::Kind::send_immediate].operations),
          DAPL_COUNTER(DCNT_EP_RECV_IMM_DATA, arrived[Arrival::Kind::send_immediate].bytes),
          DAPL_COUNTER(DCNT_EP_RECV_RDMA_IMM, arrived[Arrival::Kind::write_immediate].operations),
          DAPL_COUNTER(DCNT_EP_RECV_RDMA_IMM_DATA, arrived[Arrival::Kind::write_immediate].bytes),
      }};
}

CounterSet counters_of(const Evd& evd) {
  const Evd::Counters& counted = evd.counters();
  const std::uint64_t polls = counted.dequeues_after_poll + counted.empty_dequeues;
  return {DCNT_EVD_ALL_COUNTERS,
          {
              DAPL_COUNTER(DCNT_EVD_WAIT, counted.waits),
              DAPL_COUNTER(DCNT_EVD_WAIT_BLOCKED, counted.blocked_waits),
              DAPL_COUNTER(DCNT_EVD_WAIT_NOTIFY, counted.notified_waits),
              DAPL_COUNTER(DCNT_EVD_DEQUEUE, counted.dequeues_at_once + polls),
              DAPL_COUNTER(DCNT_EVD_DEQUEUE_FOUND, counted.dequeues_at_once),
              DAPL_COUNTER(DCNT_EVD_DEQUEUE_NOT_FOUND, counted.empty_dequeues),
              DAPL_COUNTER(DCNT_EVD_DEQUEUE_POLL, polls),
              DAPL_COUNTER(DCNT_EVD_DEQUEUE_POLL_FOUND, counted.dequeues_after_poll),
          }};
}

#undef DAPL_COUNTER

CounterSet counters_of(Object& object) {
  switch (object.type()) {
    case DAT_HANDLE_TYPE_IA: return counters_of(static_cast<Adapter&>(object));
    case DAT_HANDLE_TYPE_EP: return counters_of(static_cast<const Endpoint&>(object));
    case DAT_HANDLE_TYPE_EVD: return counters_of(static_cast<const Evd&>(object));
    default: return {};
  }
}

}  // namespace

CounterSet read_counters(Object& object, int index, bool reset) {
  CounterSet set = counters_of(object);
  std::vector<std::uint64_t>& origins = object.counter_origins();
  origins.resize(static_cast<std::size_t>(set.size));
  for (Counter& counter : set.kept) {
    std::uint64_t& origin = origins[static_cast<std::size_t>(counter.index)];
    counter.value -= origin;
    if (reset && (index == set.size || index == counter.index)) origin += counter.value;
  }
  return set;
}

DAPPLE_USAGE usage_of(Adapter& adapter) {
  Inventory& inventory = adapter.inventory();
  const Tally& tally = adapter.tally();
  const DeviceUsage device = adapter.transport().usage();
  using Known = std::optional<std::uint64_t>;
  const auto amount = [](const Gauge& gauge, Known limit, Known on_device) {
    return DAPPLE_COUNT{gauge.live, gauge.peak, limit.value_or(DAPPLE_UNKNOWN),
                        on_device.value_or(DAPPLE_UNKNOWN)};
  };
  const auto count = [&](DAT_HANDLE_TYPE type, Known on_device = {}) {
    return amount(inventory[type].count, inventory[type].ceiling, on_device);
  };

  Completed completed = tally.by_freed_endpoints;
  for (const Object& endpoint : inventory[DAT_HANDLE_TYPE_EP].objects) {
    completed += static_cast<const Endpoint&>(endpoint).completed();
  }
  const auto traffic = [&completed](std::initializer_list<Operation> operations) {
    Volume sum;
    for (const Operation operation : operations) sum += completed.succeeded[operation];
    return DAPPLE_TRAFFIC{sum.operations, sum.bytes};
  };
  const Volume arrived = completed.arrived.total();

  using enum Operation;
  return {.pzs = count(DAT_HANDLE_TYPE_PZ, device.zones),
          .evds = count(DAT_HANDLE_TYPE_EVD),
          .cnos = count(DAT_HANDLE_TYPE_CNO),
          .eps = count(DAT_HANDLE_TYPE_EP),
          .srqs = count(DAT_HANDLE_TYPE_SRQ, device.shared_queues),
          .lmrs = count(DAT_HANDLE_TYPE_LMR, device.regions),
          .rmrs = count(DAT_HANDLE_TYPE_RMR),
          .service_points = amount(tally.service_points, {}, {}),
          .connection_requests = count(DAT_HANDLE_TYPE_CR),
          .connections =
              amount(tally.connections, inventory[DAT_HANDLE_TYPE_EP].ceiling, device.connections),
          .registered_bytes =
              amount(tally.registered_bytes, device.locked_bytes_limit, device.locked_bytes),
          .sends = traffic({send, send_invalidate, send_datagram}),
          .receives = {arrived.operations, arrived.bytes},
          .rdma_writes = traffic({write, write_immediate}),
          .rdma_reads = traffic({read}),
          .atomics = traffic({fetch_add, compare_swap}),
          .failed_operations = completed.failed.total().operations};
}

}  // namespace dapl
