"""Text files as editors save them."""

import codecs


def decoded(contents: bytes) -> str:
    """Windows' editors and shells write a byte-order mark, and some of them UTF-16."""
    is_wide = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return contents.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
