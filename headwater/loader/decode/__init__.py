"""From serialized Examples back to Arrow."""

from headwater.loader.decode.schemas import conformed, list_schema

__all__ = ["conformed", "list_schema"]
