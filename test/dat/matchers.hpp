// Assertions for the tests of every API. Include that API's header first.
#pragma once

#include <dat2/dapple.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace dat_test {

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  const bool found = text.find(part) != std::string_view::npos;
  return testing::AssertionResult(found) << '"' << part << "\" in:\n" << text;
}

inline testing::AssertionResult returns(DAT_RETURN code, DAT_RETURN expected) {
  const char* type = "";
  const char* subtype = "";
  const std::string sentence = dapple_last_failure();
  if (code != expected) dat_strerror(code, &type, &subtype);
  return testing::AssertionResult(code == expected) << type << ' ' << subtype << ": " << sentence;
}

inline testing::AssertionResult ok(DAT_RETURN code) { return returns(code, DAT_SUCCESS); }

inline testing::AssertionResult fails(DAT_RETURN code, DAT_RETURN_TYPE type,
                                      DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return returns(code, DAT_CLASS_ERROR | type | subtype);
}

inline testing::AssertionResult refuses_argument(DAT_RETURN code, int position) {
  return fails(code, DAT_INVALID_PARAMETER,
               static_cast<DAT_RETURN_SUBTYPE>(DAT_INVALID_ARG1 + position - 1));
}

inline testing::AssertionResult refuses_handle(DAT_RETURN code, DAT_RETURN_SUBTYPE kind) {
  return fails(code, DAT_INVALID_HANDLE, kind);
}

inline testing::AssertionResult explained(std::string_view part) {
  return contains(dapple_last_failure(), part);
}

}  // namespace dat_test
