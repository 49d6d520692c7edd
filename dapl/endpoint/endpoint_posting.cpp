// Checking and queuing operations: the general path.

#include <algorithm>
#include <utility>

#include "dapl/endpoint/endpoint.hpp"

namespace dapl {
namespace {

std::uint32_t flags_for(Operation operation) {
  constexpr std::uint32_t request = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
                                    DAT_COMPLETION_BARRIER_FENCE_FLAG;
  switch (operation) {
    case Operation::receive: return DAT_COMPLETION_UNSIGNALLED_FLAG;
    case Operation::bind: return request | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;
    case Operation::send:
    case Operation::send_invalidate:
    case Operation::send_datagram:
    case Operation::write_immediate: return request | DAT_COMPLETION_SOLICITED_WAIT_FLAG;
    default: return request;
  }
}

bool provider_carries_out(const Work& work) {
  if (work.operation != Operation::bind) return true;
  return work.bind.window != nullptr && *work.bind.window && (*work.bind.window)->needs_bind();
}

}  // namespace

DAT_RETURN Endpoint::check_flags(Operation operation, std::uint32_t flags,
                                 DAT_RETURN_SUBTYPE argument) const noexcept {
  if ((flags & ~flags_for(operation)) != 0) {
    return dat::fail(dat::invalid_parameter(argument),
                     "%s: cannot post with completion flags %#x: only the bits %#x apply",
                     adapter().label(), flags, flags_for(operation));
  }
  const std::uint32_t allowed = operation == Operation::receive
                                    ? attributes_->recv_completion_flags
                                    : attributes_->request_completion_flags;
  // Where success is suppressed anyway the flag changes nothing, and consumers pass it freely.
  if ((flags & ~allowed & DAT_COMPLETION_UNSIGNALLED_FLAG) != 0 &&
      (flags & DAT_COMPLETION_SUPPRESS_FLAG) == 0) {
    return dat::fail(dat::invalid_parameter(argument),
                     "%s: cannot post with DAT_COMPLETION_UNSIGNALLED_FLAG: the endpoint's "
                     "completion flags lack it",
                     adapter().label());
  }
  return DAT_SUCCESS;
}

DAT_RETURN Endpoint::check_service(Operation operation) const noexcept {
  const Capabilities& can = adapter().capabilities();
  const Service service = attributes_.service();
  const char* lack = nullptr;
  if ((service == Service::datagram) != (operation == Operation::send_datagram)) {
    lack = "UD sends, and nothing else, go on a UD endpoint";
  } else if (service == Service::unreliable &&
             (fetches(operation) || operation == Operation::send_invalidate)) {
    lack = "a UC endpoint has only sends and RDMA writes";
  } else if (is_atomic(operation) && !can.atomics) {
    lack = "the device has no atomic operations";
  } else if (operation == Operation::write_immediate && !can.immediate_data) {
    lack = "the device has no immediate data";
  } else if (operation == Operation::send_invalidate && !can.endpoint_windows) {
    lack = "the device has no send with invalidate";
  }
  if (lack == nullptr) return DAT_SUCCESS;
  return dat::fail(dat::not_supported(), "%s: cannot post: %s", adapter().label(), lack);
}

DAT_RETURN Endpoint::check_request_room() const noexcept {
  if (outstanding_requests() < static_cast<std::uint32_t>(attributes_->max_request_dtos)) {
    return DAT_SUCCESS;
  }
  return dat::fail(dat::no_resources(DAT_RESOURCE_TEP),
                   "%s: cannot post: the endpoint has its max_request_dtos of %d outstanding; wait "
                   "for a completion",
                   adapter().label(), attributes_->max_request_dtos);
}

DAT_RETURN Endpoint::fit_length(Operation operation, KeySpace::Resolved& resolved,
                                std::uint32_t remote_length) const noexcept {
  const Capabilities& limits = adapter().capabilities();
  const auto too_long = [this](std::uint64_t length, const char* what, std::uint64_t room) {
    return dat::fail(dat::error(DAT_LENGTH_ERROR), "%s: cannot post %ju bytes: %s is %ju",
                     adapter().label(), length, what, room);
  };
  if (fetches(operation)) {
    if (resolved.length < remote_length) {
      return too_long(remote_length, "the length of the local segments", resolved.length);
    }
    resolved.truncate(remote_length);
  }
  if (is_write(operation) && resolved.length > remote_length) {
    return too_long(resolved.length, "the length of the remote segment", remote_length);
  }
  const bool rdma = is_write(operation) || fetches(operation);
  if (rdma && resolved.length > limits.max_rdma_size) {
    return too_long(resolved.length, "the IA's max_rdma_size", limits.max_rdma_size);
  }
  const bool unsplittable =
      operation == Operation::write_immediate && limits.immediate_write_segments != 0;
  const int most_segments = std::max(attributes_->max_request_iov, limits.immediate_write_segments);
  if (unsplittable && std::cmp_greater(resolved.count, most_segments)) {
    return dat::fail(dat::invalid_parameter(DAT_INVALID_ARG2),
                     "%s: cannot post %zu segments with immediate data: the endpoint takes %d; "
                     "raise its max_request_iov",
                     adapter().label(), resolved.count, most_segments);
  }
  if ((!rdma || unsplittable) && resolved.length > limits.max_message_size) {
    return too_long(resolved.length, "the IA's max_message_size", limits.max_message_size);
  }
  if (operation == Operation::send_datagram && resolved.length > limits.mtu) {
    return too_long(resolved.length, "DAT_IB_TRANSPORT_MTU", limits.mtu);
  }
  return DAT_SUCCESS;
}

DAT_RETURN Endpoint::post_request(const Work& wanted, Scatter scatter, std::uint32_t flags,
                                  DAT_RETURN_SUBTYPE flags_argument, std::uint32_t remote_length) {
  const Operation operation = wanted.operation;
  if (const DAT_RETURN refusal = check_flags(operation, flags, flags_argument)) return refusal;
  if (const DAT_RETURN refusal = check_service(operation)) return refusal;
  if (const DAT_RETURN refusal = check(Input::post_request)) return refusal;

  const auto [limit, limit_name] =
      is_write(operation)  ? std::pair(attributes_->max_rdma_write_iov, "max_rdma_write_iov")
      : fetches(operation) ? std::pair(attributes_->max_rdma_read_iov, "max_rdma_read_iov")
                           : std::pair(attributes_->max_request_iov, "max_request_iov");
  KeySpace& keys = adapter().keys();
  KeySpace::Resolved resolved;
  if (const DAT_RETURN refusal =
          keys.resolve(adapter().label(), scatter, limit, limit_name, links_.pz.get(),
                       fetches(operation) ? Direction::sink : Direction::source, resolved)) {
    return refusal;
  }
  if (const DAT_RETURN refusal = fit_length(operation, resolved, remote_length)) return refusal;
  if (operation == Operation::read && adapter().capabilities().read_sinks_need_remote_write) {
    if (const DAT_RETURN refusal = keys.check_remotely_writable(adapter().label(), resolved)) {
      return refusal;
    }
  }
  if (fetches(operation) && attributes_->max_rdma_read_out == 0 && is_connected()) {
    return dat::fail(dat::no_resources(DAT_RESOURCE_CREDITS),
                     "%s: cannot post a read or atomic: the endpoint's max_rdma_read_out is 0",
                     adapter().label());
  }
  if (const DAT_RETURN refusal = check_request_room()) return refusal;

  Work work = wanted;
  work.flags = static_cast<std::uint8_t>(flags);
  keys.store(resolved, work);
  try {
    submit(work);
  } catch (...) {
    keys.release(work);
    throw;
  }
  return DAT_SUCCESS;
}

DAT_RETURN Endpoint::post_receive(Scatter scatter, DAT_DTO_COOKIE cookie, std::uint32_t flags) {
  if (links_.srq) {
    return dat::fail(dat::invalid_state(DAT_INVALID_STATE_SRQ_IN_USE),
                     "%s: the endpoint takes its receives from an SRQ; post there",
                     adapter().label());
  }
  if (const DAT_RETURN refusal = check_flags(Operation::receive, flags, DAT_INVALID_ARG5)) {
    return refusal;
  }
  KeySpace& keys = adapter().keys();
  KeySpace::Resolved resolved;
  if (const DAT_RETURN refusal =
          keys.resolve(adapter().label(), scatter, attributes_->max_recv_iov, "max_recv_iov",
                       links_.pz.get(), Direction::sink, resolved)) {
    return refusal;
  }
  if (receives_.size() >= static_cast<std::uint32_t>(attributes_->max_recv_dtos)) {
    return dat::fail(dat::no_resources(DAT_RESOURCE_TEP),
                     "%s: cannot post: the endpoint holds its max_recv_dtos of %d receives",
                     adapter().label(), attributes_->max_recv_dtos);
  }
  // No message can use the rest of a larger buffer.
  resolved.truncate(adapter().capabilities().max_message_size);

  Work& work = receives_.spare();
  work = {.cookie = cookie.as_64,
          .operation = Operation::receive,
          .flags = static_cast<std::uint8_t>(flags)};
  keys.store(resolved, work);
  if (transition(state_, Input::post_receive).action == Action::flush) {
    retire_receive(work, DAT_DTO_ERR_FLUSHED, {});
  } else {
    if (start_receive()) connector_.post_receive(work);
    check_watermarks();
  }
  return DAT_SUCCESS;
}

DAT_RETURN Endpoint::check_rebinding(std::uint32_t flags,
                                     DAT_RETURN_SUBTYPE flags_argument) const noexcept {
  if (const DAT_RETURN refusal = check_flags(Operation::bind, flags, flags_argument)) {
    return refusal;
  }
  if (const DAT_RETURN refusal = check_service(Operation::bind)) return refusal;
  if (const DAT_RETURN refusal = check(Input::post_request)) return refusal;
  return check_request_room();
}

void Endpoint::post_rebinding(Bindings& bindings, Rebinding::Kind kind, DAT_HANDLE subject,
                              const std::shared_ptr<Binding>& next, DAT_CONTEXT cookie,
                              std::uint32_t flags) {
  // A key that ends when a request completes changes the key tables, which every worker reads.
  adapter().workers().unite();
  auto rebinding = bindings.prepare(kind, subject, next);
  Work work{.cookie = cookie.as_64,
            .operation = Operation::bind,
            .flags = static_cast<std::uint8_t>(flags)};
  work.bind = {next ? &next->window() : nullptr, rebinding.get()};
  submit(work);
  // The request owns it now, and may already have completed.
  static_cast<void>(rebinding.release());
  bindings.commit(next);
}

void Endpoint::submit(const Work& work) {
  if (transition(state_, Input::post_request).action == Action::flush) {
    retire_request(work, DAT_DTO_ERR_FLUSHED);
  } else if (held_.empty() && provider_carries_out(work)) {
    start_request(requests_.spare() = work);
  } else {
    held_.push_back(work);
    update_short_limits();
    worker().settle_later(connector_);
  }
}

void Endpoint::release_held() noexcept {
  if (held_.empty()) return;
  for (; !held_.empty() && !connector_.has_ended(); held_.pop_front()) {
    const Work& work = held_.front();
    if (provider_carries_out(work)) {
      start_request(requests_.spare() = work);
    } else if (!requests_.empty()) {
      break;
    } else if (const auto& closed = static_cast<Rebinding*>(work.bind.core_data)->closed;
               closed && !closed->quiesce()) {
      worker().settle_again_soon(connector_);
      break;
    } else {
      retire_request(work, DAT_DTO_SUCCESS);
    }
  }
  update_short_limits();
}

OperationVolumes Endpoint::posted() const noexcept {
  OperationVolumes volumes = completed_.succeeded;
  volumes += completed_.failed;
  const auto add = [&volumes](const Work& work) { volumes[work.operation].add(work.length); };
  for (const WorkQueue* queue : {&requests_, &receives_}) {
    for (Sequence at = queue->head(); at != queue->tail(); ++at) add((*queue)[at]);
  }
  std::ranges::for_each(held_, add);
  return volumes;
}

}  // namespace dapl
