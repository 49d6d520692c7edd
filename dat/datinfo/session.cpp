#include "dat/datinfo/session.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "dat/base/diagnostics.hpp"
#include "dat/base/handle_arena.hpp"
#include "dat/registry/registry.hpp"

namespace datinfo {

namespace {

/// The library that a program of this API links to, or null.
const dat::Front* front_for(dat::Api api) {
  static constexpr std::array<dat::Front, 3> fronts{
      {{dat::udapl_2_0}, {dat::udapl_1_2}, {dat::kdapl_2_0}}};
  for (const dat::Front& front : fronts) {
    if (front.api.family == api.family && front.api.major == api.major) return &front;
  }
  return nullptr;
}

/// Another maker's provider sets no last failure, so an old one would be mistaken for its cause.
void forget_last_failure() { dat::set_last_failure({}); }

}  // namespace

std::string code_name(DAT_RETURN code) {
  const char* type = "";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  return type + (*subtype == '\0' ? "" : ' ' + std::string(subtype));
}

DivertedOutput::DivertedOutput() : original_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
  std::fflush(stdout);
  if (original_ >= 0) dup2(STDERR_FILENO, STDOUT_FILENO);
}

DivertedOutput::~DivertedOutput() {
  if (original_ < 0) return;
  std::fflush(stdout);
  dup2(original_, STDOUT_FILENO);
  close(original_);
}

bool is_offered(dat::Api api) { return front_for(api) != nullptr; }

void load_provider(const dat::Entry& entry) {
  const DivertedOutput diverted;
  forget_last_failure();
  dapple::check(dat::try_entry(*front_for(entry.api), entry), "dat_provider_init");
}

Session::Session(const dat::Entry& entry) : major_(entry.api.major) {
  constexpr DAT_COUNT async_evd_length = 8;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  forget_last_failure();
  dapple::check(dat::open_ia(*front_for(entry.api), entry.name.c_str(),
                             {async_evd_length, &async_evd, &ia, entry.api.major, entry.api.minor,
                              entry.thread_safe}),
                "dat_ia_open");
  ia_ = dapple::Ia::adopt(ia);
  forget_last_failure();
}

bool Session::is_native() const { return dat::find_slot(ia_.get()) != nullptr; }

}  // namespace datinfo
