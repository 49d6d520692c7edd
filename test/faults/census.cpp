#include "test/faults/census.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <memory>

#include "test/support/events.hpp"

namespace faults {
namespace {

std::size_t count_shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string range, rights, rest; maps >> range >> rights && std::getline(maps, rest);) {
    if (rights.back() == 's') ++count;
  }
  return count;
}

}  // namespace

std::set<std::string> list_folder(const char* path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path), closedir);
  support::must_syscall(folder ? 0 : -1, path);
  std::set<std::string> names;
  while (const dirent* entry = readdir(folder.get())) names.insert(entry->d_name);
  names.erase(".");
  names.erase("..");
  return names;
}

std::set<int> open_descriptors() {
  std::set<int> numbers;
  for (const std::string& name : list_folder("/proc/self/fd")) {
    // One of them was the listing's own.
    if (fcntl(std::stoi(name), F_GETFD) >= 0) numbers.insert(std::stoi(name));
  }
  return numbers;
}

Census::Census()
    : descriptors_(open_descriptors().size()),
      threads_(list_folder("/proc/self/task").size()),
      shared_mappings_(count_shared_mappings()) {}

void Census::must_be_unchanged(support::Where where) const { await(false, where); }

void Census::must_not_have_grown(support::Where where) const { await(true, where); }

void Census::await(bool fewer_descriptors_will_do, support::Where where) const {
  try {
    // The first count may itself have caught a thread that was leaving.
    support::eventually([&] {
      const Census now;
      const bool descriptors_fit = now.descriptors_ == descriptors_ ||
                                   (fewer_descriptors_will_do && now.descriptors_ < descriptors_);
      return descriptors_fit && now.threads_ <= threads_ &&
             now.shared_mappings_ == shared_mappings_;
    });
  } catch (const support::Failure&) {
    throw support::Failure("there were " + text() + ", and now " + Census().text(), where);
  }
}

std::string Census::text() const {
  return std::to_string(descriptors_) + " descriptors, " + std::to_string(threads_) +
         " threads and " + std::to_string(shared_mappings_) + " shared mappings";
}

}  // namespace faults
