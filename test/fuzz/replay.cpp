// Runs a fuzz target, without libFuzzer, on a corpus: a file with one input on each line, in hex.
#include <fstream>
#include <string>
#include <vector>

#include "test/fuzz/target.hpp"

int main(int count, char** arguments) {
  fuzz::check(count == 2, "give the name of one corpus file");
  std::ifstream corpus(arguments[1]);
  std::size_t inputs = 0;
  for (std::string line; std::getline(corpus, line); ++inputs) {
    std::vector<std::uint8_t> input(line.size() / 2);
    for (std::size_t index = 0; index < input.size(); ++index) {
      input[index] = static_cast<std::uint8_t>(std::stoul(line.substr(2 * index, 2), nullptr, 16));
    }
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  fuzz::check(inputs != 0, "the corpus is missing or empty");
  std::printf("replayed %zu inputs\n", inputs);
}
