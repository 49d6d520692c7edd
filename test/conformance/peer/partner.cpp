#include "test/conformance/peer/partner.hpp"

#include <algorithm>
#include <cctype>

namespace conformance {

using namespace support;

Partner::Note Partner::Note::of(const std::string& text) {
  Note note{};
  text.copy(note.bytes.data(), note.bytes.size());
  return note;
}

std::string Partner::Note::text() const {
  std::string text(bytes.begin(), std::ranges::find(bytes, '\0'));
  std::ranges::replace_if(
      text, [](unsigned char each) { return std::isprint(each) == 0; }, '?');
  return text;
}

Partner::Partner(Adapter& adapter)
    : memory_(
          adapter.register_memory({reinterpret_cast<std::uint8_t*>(notes_.data()), sizeof notes_},
                                  DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG)),
      endpoint_(adapter.endpoint()) {
  for (const std::size_t index : {0, 1}) endpoint_.recv(slot(index), index);
}

Partner::Partner(Adapter& adapter, const Address& server) : Partner(adapter) {
  connect(endpoint_, server);
}

Partner::Partner(Adapter& adapter, DAT_CR_HANDLE request) : Partner(adapter) {
  must(dat_cr_accept(request, endpoint_.handle, 0, nullptr));
  await_established(endpoint_);
}

Partner::~Partner() {
  dat_ep_free(endpoint_.handle);
  for (DAT_EVD_HANDLE evd : {endpoint_.recv_evd, endpoint_.request_evd, endpoint_.connect_evd})
    dat_evd_free(evd);
  dat_lmr_free(memory_.lmr);
}

Buffer Partner::slot(std::size_t index) const {
  return memory_.slice(index * sizeof(Note), sizeof(Note));
}

void Partner::send(const Note& note) const {
  std::memcpy(slot(2).bytes.data(), &note, sizeof note);
  endpoint_.send(slot(2));
  // A failure shows at the next receive, behind any note that has arrived.
  next_completion(endpoint_.request_evd);
}

Partner::Note Partner::receive() {
  const Completion done = next_completion(endpoint_.recv_evd);
  if (done.status != DAT_DTO_SUCCESS) throw Failure("the other dat-conformance has gone");
  if (done.transfered_length != sizeof(Note))
    throw Failure("the peer is no dat-conformance of this version");
  const std::size_t index = done.user_cookie.as_64;
  const Note note = notes_.at(index);
  endpoint_.recv(slot(index), index);
  if (note.last != 0) verdict_ = note.text();
  return note;
}

Partner::Note Partner::swap_notes(const Note& mine) {
  send(mine);
  const Note theirs = receive();
  if (verdict_) throw Failure("the other end has left the test");
  return theirs;
}

std::string Partner::swap_text(const std::string& mine) {
  return swap_notes(Note::of(mine)).text();
}

std::string Partner::finish(const std::string& failure) {
  Note note = Note::of(failure);
  note.last = 1;
  send(note);
  while (!verdict_) receive();
  return *verdict_;
}

}  // namespace conformance
