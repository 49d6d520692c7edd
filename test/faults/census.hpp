// What this process holds, as the kernel sees it.
#pragma once

#include <cstddef>
#include <set>
#include <string>

#include "test/support/codes.hpp"

namespace faults {

/// The names in a folder.
std::set<std::string> list_folder(const char* path);

std::set<int> open_descriptors();

/// Counts descriptors, threads and shared mappings when it is made.
class Census {
 public:
  Census();

  /// Throws unless the counts come back. A joined thread stays in /proc for a moment.
  void must_be_unchanged(support::Where where = {}) const;
  /// For a count taken after traffic, which may have caught sockets closing in the background.
  void must_not_have_grown(support::Where where = {}) const;

 private:
  void await(bool fewer_descriptors_will_do, support::Where where) const;
  [[nodiscard]] std::string text() const;

  std::size_t descriptors_, threads_, shared_mappings_;
};

}  // namespace faults
