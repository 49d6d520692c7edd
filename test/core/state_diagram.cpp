// Prints the state diagram of doc/states.md from the state table. Given that file, it checks
// instead that the file holds the diagram.

#include <cstdio>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <tuple>

#include "dapl/endpoint/endpoint_states.hpp"
#include "dat/base/names.hpp"

namespace {

std::string without(const std::string& prefix, const std::string& name) {
  return name.substr(prefix.size());
}

std::string diagram() {
  std::map<std::tuple<DAT_EP_STATE, DAT_EP_STATE, DAT_EVENT_NUMBER>, std::string> arrows;
  for (std::size_t state = 0; state < dapl::states::count; ++state) {
    for (std::size_t input = 0; input < dapl::input_names.size(); ++input) {
      const auto from = static_cast<DAT_EP_STATE>(state);
      const dapl::Transition& step = dapl::transition(from, static_cast<dapl::Input>(input));
      if (step.next == from) continue;
      std::string& inputs = arrows[{from, step.next, step.event}];
      inputs += (inputs.empty() ? "" : ", ") + std::string(dapl::input_names[input]);
    }
  }
  std::string text = "```mermaid\nstateDiagram-v2\n  [*] --> UNCONNECTED\n";
  for (const auto& [arrow, inputs] : arrows) {
    const auto [from, to, event] = arrow;
    text += "  " + without("DAT_EP_STATE_", dat::name_of(from)) + " --> " +
            without("DAT_EP_STATE_", dat::name_of(to)) + ": " + inputs;
    if (event != dapl::no_event)
      text += " / " + without("DAT_CONNECTION_EVENT_", dat::name_of(event));
    text += '\n';
  }
  return text + "```\n";
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 1) {
    std::ifstream file(arguments[1]);
    const std::string page{std::istreambuf_iterator<char>(file), {}};
    if (page.find(diagram()) != std::string::npos) return 0;
    std::printf("%s does not hold this diagram:\n", arguments[1]);
  }
  std::fputs(diagram().c_str(), stdout);
  return count > 1 ? 1 : 0;
}
