#include "dapl/os/errno_map.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <map>
#include <string>

#include "dapl/provider/error.hpp"

namespace {

TEST(ErrnoMap, GivesEveryRowItsCode) {
  const DAT_RETURN no_endpoints = 0x80030004;
  const std::map<int, DAT_RETURN> expected{
      {ENOMEM, no_endpoints},      {ENOBUFS, no_endpoints},    {ENOSPC, no_endpoints},
      {EMFILE, no_endpoints},      {ENFILE, no_endpoints},     {EAGAIN, no_endpoints},
      {EINVAL, 0x80060000},        {EFAULT, 0x80060000},       {EACCES, 0x800B0000},
      {EPERM, 0x800C0000},         {EOVERFLOW, 0x80080000},    {EADDRINUSE, 0x00020000},
      {EBUSY, 0x80070000},         {ENETUNREACH, 0x80120062},  {EHOSTUNREACH, 0x80120062},
      {EADDRNOTAVAIL, 0x80120062}, {EAFNOSUPPORT, 0x80120061}, {EISCONN, 0x80070033},
      {EALREADY, 0x80070030},      {ENODEV, 0x800A0000},       {ETIMEDOUT, 0x000F0000},
      {EINTR, 0x80130000},         {ENOSYS, 0x80090000},       {EOPNOTSUPP, 0x80090000},
  };
  EXPECT_EQ(dapl::errno_map.size(), expected.size());
  for (const auto& [number, code] : expected) {
    EXPECT_EQ(dapl::code_for_errno(number, DAT_RESOURCE_TEP), code) << "errno " << number;
  }
}

TEST(ErrnoMap, CallsAnythingElseAnInternalError) {
  for (const int number : {0, -1, EPIPE, 100000}) {
    EXPECT_EQ(dapl::code_for_errno(number, DAT_RESOURCE_TEP), 0x80040000) << "errno " << number;
  }
}

TEST(Errors, NameTheDescriptorLimitAndItsCure) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  EXPECT_EQ(
      dapl::Error::from_errno(EMFILE, DAT_RESOURCE_TEP, "cannot dial %d", 7).what(),
      "cannot dial 7: all " + std::to_string(limit.rlim_cur) +
          " file descriptors of this process (RLIMIT_NOFILE) are in use; raise \"ulimit -n\"");
}

TEST(Errors, CutASentenceThatIsTooLong) {
  const std::string text(2000, 'x');
  EXPECT_EQ(dapl::Error(DAT_ABORT, "%s", text.c_str()).what(), text.substr(0, 511));
}

}  // namespace
