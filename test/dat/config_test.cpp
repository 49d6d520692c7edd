// dat.conf as people save it.
#include <random>

#include "dat/registry/config_parser.hpp"
#include "test/dat/environment.hpp"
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
  for (dat::Entry& entry : entries) {
    entry.line = 0;
    // Providers read the instance data as words.
    const std::vector<std::string> words = dat::words_of(entry.instance_data);
    if (words.size() == 2) entry.instance_data = words[0] + ' ' + words[1];
  }
  return entries;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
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
      {"a Latin-1 comment", "# Salle \xe9t\xe9\n" + clean},
      {"one curly quote of two", replaced(clean, "0\"", "0\u201d")},
      {"zero-width spaces", replaced(clean, "default", "default\u200b")},
      {"curly quotes", replaced(replaced(clean, " \"", " \u201c"), "\"", "\u201d")},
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
  for (const auto& [name, bytes] : spellings) {
    const dat::ParsedConfig config = dat::parse_config(bytes);
    EXPECT_TRUE(without_lines(config.entries) == clean_entries) << name;
    EXPECT_EQ(config.skipped.size(), 0U) << name;
  }
}

TEST(Config, KeepsWhatIsNotAscii) {
  const std::string name = "\u00e0\u68da\U0001f680";
  EXPECT_EQ(dat::parse_config(replaced(first, "rack4", name)).entries.at(0).name, name);
}

TEST(Config, ChangesNothingInsideQuotes) {
  for (const std::string path : {"/a\u2013b/x.so", "/a\u00a0b\t/x.so ", "/\u201cnew\u201d one/x.so",
                                 "/Bob\u2019s/x.so", "/a\u200b\ufeff/x.so", "/\xe9\x96/x.so"}) {
    const auto config = dat::parse_config(replaced(first, "libdapl-tcp.so.2", '"' + path + '"'));
    EXPECT_EQ(config.entries.at(0).library, path);
  }
}

TEST(Config, AnotherEncodingIsNamedWithTheCommandThatConvertsIt) {
  const std::string typeset = replaced(replaced(clean, " \"", " \u201c"), "\"", "\u201d");
  const TemporaryFile original(replaced(typeset, " ", "\u00a0"));
  for (const std::string encoding :
       {"UTF-16", "UTF-16LE", "UTF-16BE", "UTF-32", "UTF-32LE", "UTF-32BE", "WINDOWS-1252"}) {
    SCOPED_TRACE(encoding);
    const TemporaryFile saved(
        run_shell("iconv -f UTF-8 -t " + encoding + ' ' + original.path()).out);
    const dat::ParsedConfig config = dat::parse_config(saved.read());
    EXPECT_EQ(config.entries.size(), 0U);
    const std::string cause = config.skipped.empty() ? config.refusal : config.skipped[0].cause;
    const std::string command = "iconv -f " + encoding + " -t UTF-8";
    ASSERT_TRUE(contains(cause, "not UTF-8; convert the file with \"" + command + '"'));
    const auto converted = dat::parse_config(run_shell(command + ' ' + saved.path()).out);
    EXPECT_TRUE(without_lines(converted.entries) == clean_entries);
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
    EXPECT_FALSE(config.skipped[0].is_prose());
    EXPECT_TRUE(contains(config.skipped[0].cause, cause));
  }
}

TEST(Config, ATitleIsToldFromABrokenEntry) {
  const auto config = dat::parse_config("Adapters of Bob's rack\n" + clean);
  EXPECT_TRUE(without_lines(config.entries) == clean_entries);
  EXPECT_TRUE(config.skipped.at(0).is_prose());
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
