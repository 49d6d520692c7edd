#pragma once

/// Marks what one of Dapple's libraries offers to another. Everything else is hidden.
#define DAPPLE_EXPORT __attribute__((visibility("default")))
