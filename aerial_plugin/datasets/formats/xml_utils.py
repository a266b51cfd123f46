"""XML parsing that records the line number of each element."""

from __future__ import annotations

import codecs
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...utils.errors import InputError
from .text import MAX_TEXT_BYTES, check_file_size

_LINE_ATTRIBUTE = '#line'


def read_xml(path: str, *root_tags: str) -> Element:
    """Parse an XML file.

    Args:
        path: The file.
        *root_tags: The accepted tags of the root element, in lowercase. By default, any.

    Returns:
        The root element. All tags and attribute names are in lowercase.

    Raises:
        InputError: If the file is malformed, declares entities or has another root element.
    """
    check_file_size(path, MAX_TEXT_BYTES)
    with open(path, 'rb') as file:
        raw_content = file.read()
    # XML allows nothing before its declaration, but editors leave blank lines there.
    content = raw_content.removeprefix(codecs.BOM_UTF8).lstrip()
    line_offset = raw_content.count(b'\n', 0, len(raw_content) - len(content))
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start_element(tag: str, attributes: dict) -> None:
        attributes = {name.lower(): value for name, value in attributes.items()}
        attributes[_LINE_ATTRIBUTE] = parser.CurrentLineNumber + line_offset
        builder.start(tag.lower(), attributes)

    def reject_entity(*_: Any) -> None:
        raise InputError(
            f'{path}, line {parser.CurrentLineNumber + line_offset}: label files must not declare entities'
        )

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start_element, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, reject_entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        line = error.lineno + line_offset
        raise InputError(f'{path}, line {line}: invalid XML: {expat.ErrorString(error.code)}') from None
    except InputError:
        raise
    except (ValueError, LookupError):
        raise InputError(f'{path}, line 1: unsupported encoding; save the file as UTF-8') from None
    root = builder.close()
    if root_tags and root.tag not in root_tags:
        raise InputError(f'{path}, line {get_line(root)}: expected root element <{root_tags[0]}>, got <{root.tag}>')
    return root


def get_line(element: Element) -> int:
    """Return the 1-based line on which an element from :func:`read_xml` starts."""
    return int(element.attrib[_LINE_ATTRIBUTE])


def find_text(element: Element, *paths: str) -> str:
    """Return the stripped text at the first of ``paths`` that has any, or ``''``."""
    return next(filter(None, (element.findtext(path, '').strip() for path in paths)), '')
