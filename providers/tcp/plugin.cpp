#include "dapl/provider/plugin.hpp"

#include "providers/tcp/transport.hpp"

DAPL_PROVIDER(dapl::tcp::Transport)
