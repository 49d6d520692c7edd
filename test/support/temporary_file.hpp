#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace support {

/// A file that lasts as long as this object. It is not kept open, so it can be executed.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view contents = {});
  ~TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string read(std::size_t offset = 0, std::size_t most = SIZE_MAX) const;
  void resize(std::size_t size) const;

 private:
  std::string path_;
};

}  // namespace support
