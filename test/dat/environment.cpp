#include "test/dat/environment.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <stdexcept>

namespace dat_test {

TemporaryFile::TemporaryFile(std::string_view contents) : path_(P_tmpdir "/dapple-XXXXXX") {
  const int descriptor = mkstemp(path_.data());
  if (descriptor < 0) throw std::runtime_error("cannot make " + path_);
  close(descriptor);
  if (!(std::ofstream(path_) << contents)) throw std::runtime_error("cannot write " + path_);
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

std::string TemporaryFile::read() const {
  std::ifstream file(path_);
  return {std::istreambuf_iterator<char>(file), {}};
}

DatConf::DatConf(std::string_view contents) : TemporaryFile(contents) {
  setenv("DAT_OVERRIDE", path().c_str(), 1);
}

DatConf::~DatConf() { setenv("DAT_OVERRIDE", "/dev/null", 1); }

std::string entry(const std::string& name, const std::string& api, const std::string& library,
                  const std::string& instance_data) {
  return name + ' ' + api + " nonthreadsafe default \"" + library + "\" dapl.2.0 \"" +
         instance_data + "\" \"\"\n";
}

std::string built(const std::string& path) { return BUILD_ROOT "/" + path; }

Outcome run(const std::string& command) {
  const TemporaryFile script(command);
  const TemporaryFile out("");
  const TemporaryFile err("");
  const std::string line =
      "timeout 120 sh " + script.path() + " >" + out.path() + " 2>" + err.path();
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out.read(), err.read()};
}

std::string exchange(const std::string& server_api, const std::string& server_adapter,
                     const std::string& client_api, const std::string& client_adapter) {
  const auto side = [](const std::string& api, const std::string& adapter) {
    return " '" + built("test/dat/libpeer-" + api + ".so") + "' " + adapter;
  };
  return '\'' + built("test/dat/exchange") + '\'' + side(server_api, server_adapter) +
         side(client_api, client_adapter);
}

}  // namespace dat_test
