// Wireshark's dissectors as an independent judge of the wire.
#include <dat2/dat_ib_extensions.h>
#include <gtest/gtest.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/mman.h>

#include <array>
#include <cstdio>
#include <string>

#include "test/support/network.hpp"
#include "test/support/process.hpp"
#include "test/tcp/mock_peer.hpp"

namespace tcp_test {
namespace {

using support::must;
using support::must_syscall;
using support::next_success;

/// Records the loopback traffic of this thread's network namespace.
class Capture {
 public:
  Capture() {
    const int room = 32 << 20;
    must_syscall(setsockopt(tap_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room), "room");
    const sockaddr_ll loopback{.sll_family = AF_PACKET,
                               .sll_protocol = htons(ETH_P_IP),
                               .sll_ifindex = static_cast<int>(if_nametoindex("lo"))};
    must_syscall(bind(tap_.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback),
                 "bind");
  }

  /// What tshark prints of the iWARP layers so far.
  std::string decode() const {
    const support::Descriptor file(must_syscall(memfd_create("capture", 0), "memfd_create"));
    write_pcap(file.get());
    const std::string command =
        "tshark -n -O iwarp_mpa,iwarp_ddp_rdmap -o tcp.try_heuristic_first:TRUE "
        "--disable-protocol rpcordma -r /proc/self/fd/" +
        std::to_string(file.get());
    const support::Outcome tshark = support::run_shell(command);
    if (tshark.status != 0) throw support::Failure("tshark failed: " + tshark.err);
    return tshark.out;
  }

 private:
  static constexpr std::uint32_t snap_length = 1 << 18;

  void write_pcap(int file) const {
    const struct {
      std::uint32_t magic = 0xa1b2c3d4;
      std::uint16_t major = 2, minor = 4;
      std::uint32_t zone = 0, accuracy = 0, longest = snap_length, ethernet = 1;
    } header;
    must_syscall(write(file, &header, sizeof header), "write");
    Octets packet(snap_length);
    for (ssize_t got = 0; (got = recv(tap_.get(), packet.data(), snap_length, MSG_DONTWAIT)) > 0;) {
      const auto size = static_cast<std::uint32_t>(got);
      const std::array<std::uint32_t, 4> record{0, 0, size, size};
      must_syscall(write(file, record.data(), sizeof record), "write");
      must_syscall(write(file, packet.data(), size), "write");
    }
  }

  support::Descriptor tap_{must_syscall(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "socket")};
};

/// Every kind of operation, and at last a read that is refused.
void converse() {
  support::ConnectedPair pair("tcp");
  const auto near = pair.client_side.buffer(100'001);
  const auto far = pair.server_side.buffer(
      100'001, support::Adapter::all_rights | unsigned{DAT_IB_MEM_PRIV_REMOTE_ATOMIC});
  near.fill(1);
  for (const std::size_t size : {101, 100'001}) {
    pair.server.recv(far);
    pair.client.send(near.slice(0, size), 0, size == 101 ? DAT_COMPLETION_SOLICITED_WAIT_FLAG : 0);
    next_success(pair.client.request_evd);
    next_success(pair.server.recv_evd);
    pair.client.write(near.slice(0, size), far.remote());
    next_success(pair.client.request_evd);
    pair.client.read(near.slice(0, size), far.slice(0, size).remote());
    next_success(pair.client.request_evd);
  }
  DAT_LMR_TRIPLET result = near.slice(0, 8).local();
  DAT_RMR_TRIPLET word = far.slice(0, 8).remote();
  must(dat_ib_post_fetch_and_add(pair.client.handle, DAT_UINT64{12345}, &result, support::cookie(0),
                                 &word, DAT_COMPLETION_DEFAULT_FLAG));
  next_success(pair.client.request_evd);

  ++word.rmr_context;
  pair.client.read(near.slice(0, 8), word);
  support::next_completion(pair.client.request_evd, DAT_DTO_ERR_REMOTE_ACCESS);
}

TEST(Wireshark, DecodesEveryLayerAndFindsNothingMalformed) {
  if (!support::NetworkNamespace::available()) GTEST_SKIP() << "cannot make a network namespace";
  if (support::run_shell("command -v tshark").status != 0)
    GTEST_SKIP() << "tshark is not installed";
  const support::NetworkNamespace network;
  const support::NetworkNamespace::Visit visit(network);
  const Capture capture;
  converse();
  const Setting setting("DAPL_TCP_CRC", "1");
  converse();

  const std::string text = capture.decode();
  const auto count = [&text](const std::string& phrase) {
    int found = 0;
    for (std::size_t at = 0; (at = text.find(phrase, at)) != std::string::npos; ++at) ++found;
    return found;
  };
  // Frames in one conversation. The first send says that the initiator is ready, each end announces
  // its window in an empty write, and an empty read confirms each of the consumer's two writes.
  const std::vector<std::pair<const char*, int>> expected{
      {"Request frame header", 1},    {"Reply frame header", 1},
      {"OpCode: Send (", 3},          {"OpCode: Send with SE (", 1},
      {"OpCode: Write (", 5},         {"OpCode: Read Request (", 5},
      {"OpCode: Read Response (", 5}, {"OpCode: Atomic Request (", 1},
      {"Add Data: 12345", 1},         {"OpCode: Atomic Response (", 1},
      {"OpCode: Terminate (", 1},     {"Invalid STag", 1}};
  for (const auto& [phrase, frames] : expected) EXPECT_EQ(count(phrase), 2 * frames) << phrase;
  EXPECT_EQ(count("Good CRC32"), 22);
  EXPECT_EQ(count("Bad CRC32"), 0);
  EXPECT_EQ(count("Malformed"), 0);
  if (HasFailure()) std::fputs(text.c_str(), stderr);
}

}  // namespace
}  // namespace tcp_test
