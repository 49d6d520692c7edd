// The part of a Transport that is the same wherever software does the card's job.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "dapl/provider/transport.hpp"
#include "providers/soft/keys.hpp"

namespace dapl::soft {

/// Everything that Keys and match_receive make possible.
inline Capabilities capabilities(std::string provider, std::string device, const Address& address) {
  Capabilities result;
  result.provider = std::move(provider);
  result.device = std::move(device);
  result.address = address;
  result.atomics = true;
  result.immediate_data = true;
  result.endpoint_windows = true;
  result.zero_based = true;
  result.all_memory = true;
  result.shared_queues = true;
  return result;
}

class Connection : public dapl::Connection {
 public:
  const Requester& requester() const noexcept { return requester_; }

 protected:
  Connection(Keys& keys, const Zone& zone) noexcept : requester_{&zone, keys.new_connection_id()} {}

 private:
  Requester requester_;
};

/// Its connections must derive from soft::Connection.
class Transport : public dapl::Transport {
 public:
  /// The transports of one IA share their keys.
  explicit Transport(std::shared_ptr<Keys> keys = std::make_shared<Keys>()) noexcept
      : keys_(std::move(keys)) {}

  Keys& keys() noexcept { return *keys_; }
  const std::shared_ptr<Keys>& shared_keys() const noexcept { return keys_; }

  std::unique_ptr<dapl::Region> create_region(const RegionSpec& spec) override {
    require_accessible(spec);
    return std::make_unique<Region>(*keys_, spec);
  }

  std::unique_ptr<dapl::Region> create_window(dapl::Region& /*parent*/, const RegionSpec& spec,
                                              dapl::Connection* only_for) override {
    return std::make_unique<Region>(*keys_, spec, id_of(only_for));
  }

 protected:
  static std::uint64_t id_of(const dapl::Connection* connection) noexcept {
    if (connection == nullptr) return 0;
    return static_cast<const Connection*>(connection)->requester().connection;
  }

 private:
  std::shared_ptr<Keys> keys_;
};

}  // namespace dapl::soft
