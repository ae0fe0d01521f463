"""Tells other libraries' objects by their exact class, since a subclass may do anything."""


def class_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"
