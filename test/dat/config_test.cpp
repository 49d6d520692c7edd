// dat.conf as people save it.
#include <random>

#include "dat/registry/config_parser.hpp"
#include "test/dat/matchers.hpp"

namespace dat_test {
namespace {

using namespace std::string_literals;

const std::string first = R"(rack4 u2.0 nonthreadsafe default libdapl-tcp.so.2 dapl.2.0 "lo 0" "")";
const std::string second = R"(store k1.2 threadsafe nondefault /opt/x.so x.1.7 "::1 2" "y")";
const std::string clean = first + '\n' + second + '\n';

const std::vector<dat::Entry> clean_entries{
    {"rack4", dat::udapl_2_0, false, true, "libdapl-tcp.so.2", "lo 0"},
    {"store", {dat::Api::Family::kernel, 1, 2}, true, false, "/opt/x.so", "::1 2"},
};

std::vector<dat::Entry> without_lines(std::vector<dat::Entry> entries) {
  for (dat::Entry& entry : entries) entry.line = 0;
  return entries;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string widened(std::u32string_view text, int unit_size, bool big_endian) {
  std::string bytes;
  for (const char32_t unit : text) {
    for (int i = 0; i < unit_size; ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? unit_size - 1 - i : i));
    }
  }
  return bytes;
}

TEST(Config, EverySpellingGivesTheSameEntries) {
  std::vector<std::pair<std::string, std::string>> spellings{
      {"clean", clean},
      {"byte order mark", "\ufeff" + clean},
      {"two marked files joined", "\ufeff" + first + "\n\ufeff" + second},
      {"CR LF", replaced(clean, "\n", "\r\n")},
      {"CR", replaced(clean, "\n", "\r")},
      {"CR CR LF", replaced(clean, "\n", "\r\r\n")},
      {"no final newline", first + '\n' + second},
      {"DOS end of file", clean + '\x1a'},
      {"tabs", replaced(clean, " ", "\t")},
      {"no-break spaces", replaced(clean, " ", "\u00a0")},
      {"Windows-1252 spaces", replaced(clean, " ", "\xa0")},
      {"zero-width spaces", replaced(clean, "default", "default\u200b")},
      {"curly quotes", replaced(replaced(clean, " \"", " \u201c"), "\"", "\u201d")},
      {"Windows-1252 quotes", replaced(replaced(clean, " \"", " \x93"), "\"", "\x94")},
      {"single quotes", replaced(clean, "\"", "'")},
      {"dash for hyphen", replaced(clean, "-", "\u2013")},
      {"quoted name", replaced(clean, "rack4", "\"rack4\"")},
      {"padded quotes", replaced(clean, "\"lo 0\"", "\" lo 0 \"")},
      {"letter case", replaced(clean, "u2.0 nonthreadsafe default", "U2.0 NonThreadSafe DEFAULT")},
      {"hyphenated words", replaced(clean, "nonthreadsafe", "non-thread-safe")},
      {"continued line", replaced(clean, " lib", " \\\n    lib")},
      {"continued after blanks", replaced(clean, " lib", "\\  \r\nlib")},
      {"seven fields", replaced(clean, " \"\"", "")},
      {"comments", "# it's \"ours \\\n\n  \n\t" + first + " # fast\n#\n" + second + "#slow\n"},
  };
  const std::u32string wide(clean.begin(), clean.end());
  for (const int size : {2, 4}) {
    for (const bool big_endian : {false, true}) {
      const std::string name = std::to_string(size) + (big_endian ? " bytes, BE" : " bytes, LE");
      spellings.emplace_back(name, widened(wide, size, big_endian));
      spellings.emplace_back(name + ", marked", widened(U"\ufeff" + wide, size, big_endian));
    }
  }
  for (const auto& [name, bytes] : spellings) {
    const dat::ParsedConfig config = dat::parse_config(bytes);
    EXPECT_TRUE(without_lines(config.entries) == clean_entries) << name;
    EXPECT_EQ(config.skipped.size(), 0U) << name;
  }
}

TEST(Config, KeepsWhatIsNotAscii) {
  const std::string rest = first.substr(first.find(' '));
  const std::u32string wide_rest(rest.begin(), rest.end());
  const std::u32string with_surrogates{0xfeff, U'\u00e0', U'\u68da', 0xd83d, 0xde80};
  // The second byte of U+00E0 is that of a Windows-1252 no-break space.
  for (const std::string& bytes :
       {"\u00e0\u68da\U0001f680" + rest, widened(with_surrogates + wide_rest, 2, false)}) {
    EXPECT_EQ(dat::parse_config(bytes).entries.at(0).name, "\u00e0\u68da\U0001f680");
  }
}

TEST(Config, EscapesAndHashesInsideFields) {
  const auto config =
      dat::parse_config(R"(a#1 u2.0 threadsafe default x.so x.1.0 "\"q\" # \\" "")");
  EXPECT_EQ(config.entries.at(0).name, "a#1");
  EXPECT_EQ(config.entries.at(0).instance_data, R"("q" # \)");
}

TEST(Config, ABadLineIsSkippedWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {replaced(first, "u2.0", "2.0"), R"(field 2 is "2.0"; expected an API version)"},
      {replaced(first, "u2.0", "u99999999999.0"), "field 2"},
      {replaced(first, "nonthreadsafe", "non"), "expected threadsafe or nonthreadsafe"},
      {replaced(first, " default", ""), "expected default or nondefault"},
      {replaced(first, "libdapl-tcp.so.2", "\"\""), "expected a library"},
      {replaced(first, " dapl.2.0", ""), R"(field 6 is "lo 0"; expected a provider version)"},
      {first.substr(0, first.find('"')), "field 7 is missing"},
      {replaced(first, R"("lo 0" "")", "mlx5_0 2"), R"(needs quotes: write "mlx5_0 2")"},
      {replaced(first, "\"lo 0\"", "lo 0"), "needs quotes"},
      {first + " fast", "9 fields"},
      {first + ' ' + first, "16 fields"},
      {replaced(first, R"(0" "")", "0"), "a quote is not closed"},
      {replaced(first, "\"lo", "lo"), "a quote stands inside a field"},
      {replaced(first, "rack4", "ra\0ck"s), "control character"},
      {replaced(first, "rack4", std::string(256, 'n')), "1 to 255 bytes"},
  };
  for (const auto& [line, cause] : cases) {
    SCOPED_TRACE(line);
    const auto config =
        dat::parse_config(replaced(first, " lib", " \\\n lib") + "\n\n" + line + '\n' + second);
    EXPECT_TRUE(without_lines(config.entries) == clean_entries);
    EXPECT_EQ(config.entries.at(1).line, 5U);
    ASSERT_EQ(config.skipped.size(), 1U);
    EXPECT_EQ(config.skipped[0].line, 4U);
    EXPECT_FALSE(config.skipped[0].is_prose);
    EXPECT_TRUE(contains(config.skipped[0].cause, cause));
  }
}

TEST(Config, ATitleIsToldFromABrokenEntry) {
  const auto config = dat::parse_config("Adapters of Bob's rack\n" + clean);
  EXPECT_TRUE(without_lines(config.entries) == clean_entries);
  EXPECT_TRUE(config.skipped.at(0).is_prose);
}

TEST(Config, DamageToOneLineSparesTheOthers) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = first;
    for (int i = 0; i < 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    const auto config = dat::parse_config(first + '\n' + damaged + "\n\n" + second);
    const std::vector<dat::Entry> entries = without_lines(config.entries);
    ASSERT_TRUE(entries.front() == clean_entries[0] && entries.back() == clean_entries[1]) << round;
    for (const dat::SkippedLine& line : config.skipped) {
      for (const char character : line.cause) ASSERT_TRUE(character >= ' ' && character <= '~');
    }
  }
}

}  // namespace
}  // namespace dat_test
