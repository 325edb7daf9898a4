"""Builds and serializes the XML of the KML and GPX writers."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring


def add_text_element(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag).text = text


def serialize_xml(root: Element) -> str:
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode")
