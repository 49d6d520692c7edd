#include "test/dat/environment.hpp"

#include <cstdlib>

namespace dat_test {

DatConf::DatConf(std::string_view contents) : TemporaryFile(contents) {
  setenv("DAT_OVERRIDE", path().c_str(), 1);
}

DatConf::~DatConf() { setenv("DAT_OVERRIDE", "/dev/null", 1); }

std::string entry(const std::string& name, const std::string& api, const std::string& library,
                  const std::string& instance_data) {
  return name + ' ' + api + " nonthreadsafe default \"" + library + "\" dapl.2.0 \"" +
         instance_data + "\" \"\"\n";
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
