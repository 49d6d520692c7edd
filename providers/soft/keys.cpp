#include "providers/soft/keys.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <cerrno>

#include "dapl/os/memory_map.hpp"
#include "dapl/provider/error.hpp"

namespace dapl::soft {

void require_accessible(const RegionSpec& spec) {
  if (spec.zone == nullptr || spec.length == 0) return;
  const bool writing =
      spec.rights.local_write || spec.rights.remote_write || spec.rights.remote_atomic;
  if (const char* fault = access_fault({spec.address, spec.length}, writing)) {
    throw Error(
        dat::invalid_parameter(DAT_INVALID_ARG3), "cannot register %llu bytes at %p: the memory %s",
        static_cast<unsigned long long>(spec.length), static_cast<void*>(spec.address), fault);
  }
}

const char* describe(Denial denial) noexcept {
  switch (denial) {
    case Denial::none: break;
    case Denial::unknown_key: return "the peer used a key that is unknown or no longer valid";
    case Denial::wrong_zone: return "the peer used a key of another PZ or endpoint";
    case Denial::bounds: return "the peer went outside the bounds of its key";
    case Denial::rights: return "the peer's key does not carry the right that it needed";
    case Denial::alignment: return "the peer asked for an atomic operation on an unaligned word";
  }
  return "no fault";
}

Region::Region(Keys& keys, const RegionSpec& spec, std::uint64_t only_for)
    : keys_(keys), spec_(spec), only_for_(only_for) {
  const Key key = keys.unused_random_key();
  keys.table_.insert(key, *this);
  set_keys(key, key);
}

Region::~Region() {
  keys_.table_.erase(local_key());
  ++keys_.revocations_;
}

Denial Keys::invalidate(const Requester& requester, Key key) noexcept {
  Region* window = table_.find(key);
  if (window == nullptr || !window->spec_.rights.any_remote()) return Denial::unknown_key;
  if (window->only_for_ == 0) return Denial::rights;
  if (window->only_for_ != requester.connection) return Denial::wrong_zone;
  window->spec_.rights = {};
  ++revocations_;
  return Denial::none;
}

// All 32 bits come from the kernel's generator, so no key says anything about another.
Key Keys::unused_random_key() {
  for (;;) {
    if (random_left_ == 0) {
      if (getentropy(random_.data(), sizeof random_) != 0) {
        throw Error::from_errno(errno, DAT_RESOURCE_MEMORY_REGION, "cannot draw a random key");
      }
      random_left_ = random_.size();
    }
    const Key key = random_[--random_left_];
    if (key != 0 && table_.find(key) == nullptr) return key;
  }
}

}  // namespace dapl::soft
