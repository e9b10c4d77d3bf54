"""Packing a source with the headers that it includes."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from anysize.compiler.frontend.c.source import Inclusion, Source

_DIRECTIVE = re.compile(rb'#[ \t]*include[ \t]*(?:"[^"\n]*"|<[^>\n]*>|\w+(?:\([^\n]*?\)+)?)')


def with_headers(source: Source, inclusions: Sequence[Inclusion]) -> Source:
    """Each #include is rewritten to give its header's one full name, and every line keeps its number.

    Only the disk knows that "a/../b.h" is "b.h", which `#pragma once` depends on.
    """

    def full_name(name: str) -> str:
        return name if name == source.file else os.path.realpath(name).replace("\\", "/")

    files = {full_name(each.header): each.contents for each in inclusions}
    files[source.file] = source.text.encode(errors="replace")
    targets = defaultdict(set)
    for each in inclusions:
        targets[full_name(each.file), each.offset].add(full_name(each.header))
    for (file, offset), (header, *others) in sorted(targets.items(), reverse=True):
        # A directive whose macro names another header each time stays, and its search finds the packed files.
        if not others and (found := _DIRECTIVE.match(text := files[file], offset)):
            files[file] = b'%s#include "%s"%s' % (text[:offset], os.fsencode(header), text[found.end() :])
    main = files.pop(source.file).decode(errors="replace")
    return replace(source, text=main, headers=tuple(files.items()))
