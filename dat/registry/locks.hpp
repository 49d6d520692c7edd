// The registry's two locks. Neither is held while a provider opens or closes an IA.
#pragma once

#include <mutex>

namespace dat {

/// Guards the registry's tables. Nothing is called under it, so fork can take it in any order.
std::mutex& data_mutex();

/// Lets one dat_provider_init or dat_provider_fini run at a time, as providers expect. Taken first.
std::mutex& loading_mutex();

}  // namespace dat
