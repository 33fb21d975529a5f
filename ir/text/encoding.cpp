#include "ir/text/encoding.h"

#include <iconv.h>

#include <cerrno>

namespace pirogue {

std::string as_utf8(std::string_view bytes) {
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF"))
    return std::string(bytes.starts_with("\xEF\xBB\xBF") ? bytes.substr(3) : bytes);
  std::string text(bytes.size() / 2 * 3, '\0');
  char *from = const_cast<char*>(bytes.data()), *to = text.data();
  size_t unread = bytes.size(), room = text.size();
  const iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  // A caller may give only a file's first bytes, which may end within a character.
  const bool is_utf16 = iconv(decoder, &from, &unread, &to, &room) == 0 || errno == EINVAL;
  iconv_close(decoder);
  return is_utf16 ? text.substr(0, text.size() - room) : std::string(bytes);
}

}  // namespace pirogue
