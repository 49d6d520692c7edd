#include <algorithm>
#include <cstdio>

#include "dat/base/diagnostics.hpp"
#include "dat/datinfo/report.hpp"
#include "dat/datinfo/table.hpp"

namespace datinfo {

namespace {

void print_section(const char* title, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  std::printf("\n%s\n", title);
  print_table(rows, "  ");
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }
std::string or_dash(std::optional<std::uint64_t> number) {
  return number ? std::to_string(*number) : "-";
}

std::string state_text(const Adapter& adapter) {
  return name_of(adapter.state) + (adapter.cause.empty() ? "" : ": " + adapter.cause);
}

/// A distribution's dat.conf has dozens of these, so they share a paragraph.
void print_absent(const std::vector<Adapter>& adapters) {
  constexpr std::size_t width = 80;
  std::string cause;
  std::vector<std::string> lines;
  for (const Adapter& adapter : adapters) {
    if (adapter.state != State::absent) continue;
    const bool one_cause = lines.empty() || cause == adapter.cause;
    cause = one_cause ? adapter.cause : "this host lacks their devices or interfaces";
    if (lines.empty() || lines.back().size() + adapter.name.size() >= width) {
      lines.emplace_back(" ");
    }
    lines.back() += ' ' + adapter.name;
  }
  if (!lines.empty()) std::printf("\nAbsent: %s\n", cause.c_str());
  for (const std::string& line : lines) std::puts(line.c_str());
}

void print_variables_without_effect(const std::vector<Adapter>& adapters) {
  std::vector<Row> rows;
  for (const std::string& name : variables_without_effect(adapters)) rows.push_back({name});
  print_section("Variables that are set and have no effect here", rows);
}

void print_offer(const Offer& offer, const std::vector<Adapter>& adapters) {
  std::puts("");
  if (!offer.forced.empty()) {
    return print_line("DAT_ADAPTER makes every program open " + dat::escaped(offer.forced), 2);
  }
  const bool any_absent = std::ranges::count(adapters, State::absent, &Adapter::state) != 0;
  std::string line = any_absent ? "Listed to programs, beside the absent:" : "Listed to programs:";
  for (const std::string& name : offer.listed) {
    const auto is_present = [&](const Adapter& adapter) {
      return adapter.entry.name == name && adapter.state != State::absent;
    };
    if (std::ranges::any_of(adapters, is_present)) line += ' ' + dat::escaped(name);
  }
  print_line(line, 2);
}

void print_details(const Adapter& adapter) {
  std::vector<Row> rows{
      {"name", adapter.name},
      {"source", adapter.source},
      {"api", adapter.api},
      {"provider", adapter.provider},
      {"instance data", or_dash(dat::escaped(adapter.entry.instance_data))},
      {"address", or_dash(adapter.address)},
  };
  if (const Link& link = adapter.link; !link.interface.empty()) {
    const auto& speed = link.megabits_per_second;
    rows.push_back({"interface", dat::escaped(link.interface)});
    rows.push_back({"link speed", speed ? std::to_string(*speed) + " Mbit/s" : "not reported"});
    rows.push_back({"link MTU", or_dash(link.mtu) + " bytes"});
  }
  rows.push_back({"state", state_text(adapter)});
  print_table(rows);

  rows.clear();
  for (const auto& [name, value] : adapter.limits) rows.push_back({name, std::to_string(value)});
  print_section("Limits of one object", rows);

  rows.clear();
  if (!adapter.usage.empty()) rows.push_back({"", "in use", "ceiling"});
  for (const Usage& usage : adapter.usage) {
    rows.push_back({usage.resource, or_dash(usage.in_use), or_dash(usage.limit)});
  }
  print_section("Resources (\"-\": the kernel does not count it, or there is no ceiling)", rows);

  rows.clear();
  for (const auto& [name, value] : adapter.attributes) rows.push_back({name, value});
  print_section("Attributes", rows);
}

}  // namespace

void print_list(const dat::ConfigFile& config, const Offer& offer,
                const std::vector<Adapter>& adapters) {
  std::vector<Row> rows{{"NAME", "API", "PROVIDER", "ADDRESS", "SOURCE", "STATE"}};
  for (const Adapter& adapter : adapters) {
    if (adapter.state == State::absent) continue;
    rows.push_back({adapter.name, adapter.api, adapter.provider, or_dash(adapter.address),
                    adapter.source, state_text(adapter)});
  }
  print_table(rows);
  print_absent(adapters);
  print_offer(offer, adapters);
  if (!config.refusal.empty()) std::printf("\n%s\n", config.refusal.c_str());
  rows.clear();
  for (const dat::SkippedLine& line : config.skipped) {
    rows.push_back({config.place(line.line), line.is_prose() ? "not an entry" : line.cause});
  }
  print_section("Skipped lines", rows);
  print_variables_without_effect(adapters);
}

void print_details(const std::vector<Adapter>& adapters) {
  for (const Adapter& adapter : adapters) {
    if (&adapter != adapters.data()) std::puts("");
    print_details(adapter);
  }
  print_variables_without_effect(adapters);
}

void print_findings(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    constexpr std::size_t margin = 7;
    std::string verdict = finding.verdict == Verdict::fault ? "FAULT" : name_of(finding.verdict);
    verdict.resize(margin, ' ');
    print_line(verdict + finding.subject + ": " + finding.message, margin);
    if (!finding.fix.empty())
      print_line(std::string(margin, ' ') + "fix: " + finding.fix, margin + 5);
  }
  const auto faults = std::ranges::count(findings, Verdict::fault, &Finding::verdict);
  if (faults == 0) {
    std::puts("No faults.");
  } else {
    std::printf("%td fault%s.\n", faults, faults == 1 ? "" : "s");
  }
}

}  // namespace datinfo
