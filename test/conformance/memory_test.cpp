// Local memory regions, and the promise that a peer reaches only what it holds a live key for.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "test/conformance/fixture.hpp"
#include "test/conformance/mapping.hpp"
#include "test/support/descriptor.hpp"
#include "test/support/temporary_file.hpp"

namespace conformance {
namespace {

constexpr unsigned local_rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;

/// The arguments of dat_lmr_create that vary.
struct Region {
  DAT_MEM_TYPE type = DAT_MEM_TYPE_VIRTUAL;
  DAT_REGION_DESCRIPTION description{};
  DAT_VLEN length = 0;
  unsigned rights = Adapter::all_rights;
  DAT_VA_TYPE addressing = DAT_VA_TYPE_VA;
};

DAT_LMR_PARAM query_lmr(DAT_LMR_HANDLE lmr) {
  DAT_LMR_PARAM param{};
  must(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
  return param;
}

class Lmrs : public TwoSides {
 protected:
  /// Registers memory of the server's, and leaves the handle and keys in `made`.
  DAT_RETURN create(const Region& region) {
    return dat_lmr_create(server_side.ia(), region.type, region.description, region.length,
                          server_side.pz(), static_cast<DAT_MEM_PRIV_FLAGS>(region.rights),
                          region.addressing, &made.lmr, &made.lmr_context, &made.rmr_context,
                          &registered_length, &registered_address);
  }

  void expect_written_through(DAT_RMR_TRIPLET remote, Bytes landing) {
    const Buffer from = client_side.buffer(landing.size());
    from.fill(1);
    connect();
    client.write(from, remote);
    next_success(client.request_evd);
    exchange();
    EXPECT_TRUE(holds(landing, 1));
  }

  Buffer made{.bytes = server_side.memory(1000)};
  DAT_VLEN registered_length = 0;
  DAT_VADDR registered_address = 0;
};

TEST_F(Lmrs, ReportWhatWasRegistered) {
  must(create({.description = {made.bytes.data()}, .length = made.size()}));
  EXPECT_LE(registered_address, made.address());
  EXPECT_GE(registered_address + registered_length, made.address() + made.size());
  const DAT_LMR_PARAM param = query_lmr(made.lmr);
  EXPECT_EQ(param.ia_handle, server_side.ia());
  EXPECT_EQ(param.mem_type, DAT_MEM_TYPE_VIRTUAL);
  EXPECT_EQ(param.region_desc.for_va, made.bytes.data());
  EXPECT_EQ(param.length, made.size());
  EXPECT_EQ(param.pz_handle, server_side.pz());
  EXPECT_EQ(param.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
  EXPECT_EQ(param.va_type, DAT_VA_TYPE_VA);
  EXPECT_EQ(param.lmr_context, made.lmr_context);
  EXPECT_EQ(param.rmr_context, made.rmr_context);
  EXPECT_EQ(param.registered_size, registered_length);
  EXPECT_EQ(param.registered_address, registered_address);
  expect_code(dat_lmr_query(made.lmr, DAT_LMR_FIELD_ALL, nullptr), bad_argument(3));
}

TEST_F(Lmrs, RefuseBadArguments) {
  const DAT_REGION_DESCRIPTION memory{made.bytes.data()};
  EXPECT_NE(create({.type = static_cast<DAT_MEM_TYPE>(3), .description = memory, .length = 8}),
            DAT_SUCCESS);
  expect_code(create({.length = 8}), bad_argument(3));
  expect_code(create({.description = memory, .length = 0}), bad_argument(4));
  expect_code(create({.description = memory, .length = ~DAT_VLEN{0}}), bad_argument(4));
  expect_code(create({.description = memory, .length = 8, .rights = 0x4}), bad_argument(6));
  expect_code(dat_lmr_create(server_side.ia(), DAT_MEM_TYPE_VIRTUAL, memory, 8, server_side.pz(),
                             DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, nullptr, nullptr, nullptr,
                             nullptr, nullptr),
              bad_argument(8));
  must(dat_pz_free(server_side.pz()));
}

TEST_F(Lmrs, WithoutARemoteRightHaveNoRemoteKey) {
  EXPECT_EQ(server_side.buffer(8, local_rights).rmr_context, 0U);
  EXPECT_NE(server_side.buffer(8).rmr_context, 0U);
}

TEST_F(Lmrs, NeedOnlyTheRightThatIsUsed) {
  connect();
  const Buffer from = client_side.buffer(64, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
  const Buffer into = client_side.buffer(64, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
  const Buffer writable = server_side.buffer(64, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  const Buffer readable =
      server_side.register_memory(writable.bytes, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  from.fill(1);
  client.write(from, writable.remote(), 0);
  client.read(into, readable.remote(), 1);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Lmrs, MayCoverTheStack) {
  std::array<std::uint8_t, 20000> stack{};
  const Buffer target = server_side.register_memory(stack);
  expect_written_through(target.remote(), stack);
  must(dat_lmr_free(target.lmr));
}

TEST_F(Lmrs, MayCoverAnotherLmr) {
  require(feature::lmr_of_lmr);
  const Buffer original =
      server_side.register_memory(made.bytes, local_rights, server_side.new_pz());
  must(create({.type = DAT_MEM_TYPE_LMR, .description = {.for_lmr_handle = original.lmr}}));
  EXPECT_EQ(query_lmr(made.lmr).mem_type, DAT_MEM_TYPE_LMR);
  EXPECT_GE(registered_length, made.size());
  must(dat_lmr_free(original.lmr));
  expect_written_through(made.remote(), made.bytes);
}

TEST_F(Lmrs, MayCoverSharedMemory) {
  require(feature::shared_memory);
  char id[DAT_LMR_COOKIE_SIZE] = "a name for the memory";
  const auto create_shared = [&](Bytes bytes) {
    made.bytes = bytes;
    return create({.type = DAT_MEM_TYPE_SHARED_VIRTUAL,
                   .description = {.for_shared_memory = {bytes.data(), &id}},
                   .length = bytes.size()});
  };
  const Mapping unshared(8 * kib, MAP_PRIVATE);
  expect_type(create_shared(unshared.bytes()), DAT_INVALID_STATE);
  const Mapping shared(8 * kib, MAP_SHARED);
  must(create_shared(shared.bytes()));
  EXPECT_EQ(query_lmr(made.lmr).mem_type, DAT_MEM_TYPE_SHARED_VIRTUAL);
  expect_written_through(made.remote(), shared.bytes());
  must(dat_lmr_free(made.lmr));
}

TEST_F(Lmrs, MayBeAddressedFromZero) {
  require(feature::zero_based);
  made.bytes = page_aligned(server_side, 1000);
  must(create(
      {.description = {made.bytes.data()}, .length = made.size(), .addressing = DAT_VA_TYPE_ZB}));
  EXPECT_EQ(query_lmr(made.lmr).va_type, DAT_VA_TYPE_ZB);
  expect_written_through({100, 50, made.rmr_context}, made.bytes.subspan(100, 50));

  DAT_LMR_TRIPLET local{200, 50, made.lmr_context};
  must(dat_ep_post_recv(server.handle, 1, &local, {}, no_flags));
  const Buffer from = client_side.buffer(50);
  from.fill(2);
  client.send(from);
  next_success(server.recv_evd);
  next_success(client.request_evd);
  EXPECT_TRUE(made.slice(200, 50).holds(2));

  // Small sends may be copied by the CPU, which knows nothing of offsets.
  const Buffer back = client_side.buffer(50);
  client.recv(back);
  must(dat_ep_post_send(server.handle, 1, &local, {}, no_flags));
  next_success(client.recv_evd);
  EXPECT_TRUE(back.holds(2));

  client.read(from, made.slice(0, 50).remote());
  expect_access_error();
}

TEST_F(Lmrs, AddressedFromZeroWithinAPageWorkOrAreRefused) {
  require(feature::zero_based);
  made.bytes = page_aligned(server_side, 1000).subspan(13);
  const DAT_RETURN code = create(
      {.description = {made.bytes.data()}, .length = made.size(), .addressing = DAT_VA_TYPE_ZB});
  if (code != DAT_SUCCESS) return expect_code(code, unsupported());
  expect_written_through({100, 50, made.rmr_context}, made.bytes.subspan(100, 50));
}

TEST_F(Lmrs, AreRefusedUnlessEveryPageAllowsWhatIsAsked) {
  constexpr unsigned read_rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  for (const std::size_t size : {4 * page, 4 * mib}) {
    const Mapping memory(size, MAP_PRIVATE);
    std::uint8_t* const inner_page = &memory.bytes()[size / 2];
    const auto registers = [&](unsigned rights) {
      const Region region{.description = {memory.bytes().data()}, .length = size, .rights = rights};
      return create(region) == DAT_SUCCESS && dat_lmr_free(made.lmr) == DAT_SUCCESS;
    };
    must_syscall(mprotect(inner_page, page, PROT_READ), "mprotect");
    EXPECT_FALSE(registers(Adapter::all_rights)) << size;
    EXPECT_FALSE(registers(local_rights)) << size;
    EXPECT_TRUE(registers(read_rights)) << size;
    must_syscall(mprotect(inner_page, page, PROT_NONE), "mprotect");
    EXPECT_FALSE(registers(read_rights)) << size;

    const Descriptor file(open(TemporaryFile().path().c_str(), O_RDWR | O_CLOEXEC));
    must_syscall(ftruncate(file.get(), static_cast<off_t>(page)), "ftruncate");
    ASSERT_EQ(mmap(inner_page - page, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   file.get(), 0),
              inner_page - page);
    EXPECT_FALSE(registers(read_rights)) << "past the end of a file, in " << size;
    must_syscall(ftruncate(file.get(), static_cast<off_t>(2 * page)), "ftruncate");
    EXPECT_TRUE(registers(Adapter::all_rights)) << size;
  }
}

TEST_F(Lmrs, SyncCallsCheckTheirSegments) {
  const Buffer first = server_side.buffer(64);
  const Buffer second = server_side.buffer(64, Adapter::all_rights, server_side.new_pz());
  for (const auto sync : {dat_lmr_sync_rdma_read, dat_lmr_sync_rdma_write}) {
    std::array segments{first.local(), second.slice(8, 8).local()};
    must(sync(server_side.ia(), segments.data(), 2));
    expect_type(sync(server_side.ia(), nullptr, 1), DAT_INVALID_PARAMETER);
    segments[1].segment_length = 57;
    expect_type(sync(server_side.ia(), segments.data(), 2), DAT_INVALID_PARAMETER);
    segments[0].lmr_context ^= 0x80000000;
    expect_type(sync(server_side.ia(), segments.data(), 1), DAT_INVALID_PARAMETER);
  }
}

TEST_F(Lmrs, CanBeFreedUnderAPostedReceive) {
  connect();
  const Buffer from = client_side.buffer(64);
  const Buffer into = server_side.buffer(64);
  from.fill(1);
  server.recv(into);
  must(dat_lmr_free(into.lmr));
  client.send(from);
  EXPECT_NE(next_completion(server.recv_evd).status, DAT_DTO_SUCCESS);
  expect_refused();
  EXPECT_TRUE(into.is_zero());
}

class Protection : public TwoSides {
 protected:
  /// Large enough that a provider may move it another way than a small one.
  static constexpr std::size_t large = 256 * kib;

  /// Registers the middle of the guarded memory.
  Buffer expose(std::size_t size, unsigned rights = Adapter::all_rights,
                DAT_PZ_HANDLE pz = DAT_HANDLE_NULL) {
    return server_side.register_memory(guarded.subspan(large, size), rights, pz);
  }

  void expect_write_refused(DAT_RMR_TRIPLET target) {
    fill(guarded, 1);
    connect();
    client.write(client_side.buffer(target.segment_length), target);
    expect_refused();
    EXPECT_TRUE(holds(guarded, 1));
  }

  void expect_read_refused(DAT_RMR_TRIPLET source) {
    fill(guarded, 1);
    connect();
    const Buffer into = client_side.buffer(source.segment_length);
    client.read(into, source);
    expect_access_error();
    EXPECT_TRUE(into.is_zero());
  }

  void expect_out_of_reach(DAT_RMR_TRIPLET remote) {
    expect_write_refused(remote);
    expect_read_refused(remote);
  }

  const Bytes guarded = server_side.memory(3 * large);
};

TEST_F(Protection, AKeyMustBeKnown) {
  DAT_RMR_TRIPLET remote = expose(64).remote();
  remote.rmr_context ^= 0x5a5a5a;
  expect_out_of_reach(remote);
}

TEST_F(Protection, AKeyDiesWithItsLmr) {
  for (const std::size_t size : {std::size_t{64}, large}) {
    const Buffer freed = expose(size);
    must(dat_lmr_free(freed.lmr));
    const Buffer successor = expose(size);
    EXPECT_NE(successor.rmr_context, freed.rmr_context);
    expect_out_of_reach(freed.remote());
  }
}

TEST_F(Protection, AKeyThatWasUsedDiesToo) {
  connect();
  const Buffer from = client_side.buffer(large);
  const Buffer target = expose(large);
  client.write(from, target.remote());
  next_success(client.request_evd);
  exchange();
  must(dat_lmr_free(target.lmr));
  from.fill(1);
  client.write(from, target.remote());
  expect_refused();
  EXPECT_TRUE(target.is_zero());
}

TEST_F(Protection, AKeyCoversOnlyItsRange) {
  const Buffer region = expose(64);
  expect_out_of_reach({region.address() + 1, 64, region.rmr_context});
  expect_out_of_reach({region.address() - 1, 64, region.rmr_context});
  expect_out_of_reach({~DAT_VADDR{31}, 64, region.rmr_context});
}

// A transport that checks packet by packet may place what lies within the range.
TEST_F(Protection, ALongWriteStopsAtTheEndOfTheRange) {
  connect();
  const Buffer region = expose(large);
  const Buffer from = client_side.buffer(large + 1);
  from.fill(1);
  client.write(from, {region.address(), from.size(), region.rmr_context});
  expect_refused();
  EXPECT_TRUE(Buffer{guarded.subspan(2 * large)}.is_zero());
}

TEST_F(Protection, AKeyGrantsOnlyItsRights) {
  for (const std::size_t size : {std::size_t{64}, large}) {
    expect_write_refused(expose(size, local_rights | DAT_MEM_PRIV_REMOTE_READ_FLAG).remote());
    expect_read_refused(expose(size, local_rights | DAT_MEM_PRIV_REMOTE_WRITE_FLAG).remote());
  }
}

TEST_F(Protection, ALocalKeyGrantsNothing) {
  const Buffer region = expose(64, local_rights);
  expect_out_of_reach({region.address(), 64, region.lmr_context});
}

TEST_F(Protection, AKeyWorksOnlyInItsPz) {
  expect_out_of_reach(expose(64, Adapter::all_rights, server_side.new_pz()).remote());
}

TEST_F(Protection, AViolationBreaksOnlyItsConnection) {
  connect();
  const Endpoint sound_client = client;
  const Endpoint sound_server = server;
  expect_out_of_reach(expose(64, local_rights).remote());
  client = sound_client;
  server = sound_server;
  exchange();
}

TEST_F(Protection, NoAccessIsInFlightOnceAnLmrIsFreed) {
  constexpr std::string_view soft_iwarp = "0x626d74";
  if (server_side.limits().vendor_name == soft_iwarp) {
    skip("Soft-iWARP does not wait for a copy that it has begun");
  }
  constexpr std::uint64_t writes = 64;
  connect();
  const Buffer from = client_side.buffer(large);
  const Buffer target = expose(large);
  from.fill(1);
  for (std::uint64_t id = 0; id < writes; ++id) client.write(from, target.remote(), id);
  next_success(client.request_evd);
  eventually([&] { return dat_lmr_free(target.lmr) == DAT_SUCCESS; });
  target.fill(2);
  for (std::uint64_t id = 1; id < writes; ++id) next_completion(client.request_evd);
  must(dat_ep_disconnect(client.handle, graceful));
  next_ending(server.connect_evd);
  EXPECT_TRUE(target.holds(2));
}

}  // namespace
}  // namespace conformance
