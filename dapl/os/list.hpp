#pragma once

#include <boost/intrusive/list.hpp>

namespace dapl {

/// Membership of a list that ends by itself when the member is destroyed.
template <class Tag>
using Link =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <class T, class Tag = T>
using List = boost::intrusive::list<T, boost::intrusive::base_hook<Link<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

}  // namespace dapl
