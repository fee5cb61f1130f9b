"""From serialized Examples back to Arrow."""

from headwater.decode.examples import decode_examples

__all__ = ["decode_examples"]
