// Comma-separated values (RFC 4180), with any separator.
#pragma once

#include <string>
#include <string_view>

#include "probes/base/text.h"

namespace rd::lens {

// Removes one record from the start of `text`, whose lines end in \n. Throws InputError if a quote
// is not closed.
Strings take_csv_record(std::string_view& text, char separator);

// One field, quoted if it must be. Text that a spreadsheet would run as a formula gets a leading
// apostrophe.
std::string csv_text(std::string_view text);

}  // namespace rd::lens
