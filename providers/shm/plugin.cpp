#include "dapl/provider/plugin.hpp"

#include "providers/shm/transport.hpp"

DAPL_PROVIDER(dapl::shm::Transport)
