// dat.conf, of any bytes.
#include "dat/registry/config_parser.hpp"
#include "test/fuzz/target.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using fuzz::check;
  const dat::ParsedConfig parsed = dat::parse_config(fuzz::Input(data, size).text());
  unsigned last_line = 0;
  for (const dat::Entry& entry : parsed.entries) {
    check(!entry.name.empty() && !entry.library.empty(), "an entry has a name and a library");
    check((entry.name + entry.library + entry.instance_data).find('\0') == std::string::npos,
          "a field means the same as a C string");
    check(entry.line > last_line && entry.line <= size, "entries come in the order of their lines");
    last_line = entry.line;
  }
  for (const dat::SkippedLine& skipped : parsed.skipped) {
    check(skipped.line != 0 && !skipped.cause.empty(), "a skipped line has a number and a cause");
    check(!fuzz::has_control_character(skipped.cause), "a cause is safe to print");
  }
  return 0;
}
