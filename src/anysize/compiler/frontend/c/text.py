"""Text files as editors save them."""

import codecs
import io


def decoded(contents: bytes) -> str:
    """With LF for every line end. Windows' editors and shells write a byte-order mark, and some of them UTF-16."""
    is_wide = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(io.BytesIO(contents), "utf-16" if is_wide else "utf-8-sig", "replace").read()
