"""A set of spans that stays short however long a series runs, since every manifest holds one."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

_STRETCH = re.compile(r"(-?\d+)(?:\.\.(-?\d+)(?:/([1-9]\d*))?)?")


@dataclass(frozen=True)
class SpanSet:
    """As text, `1..30,40..100/10,107`, where the number after a slash is the step."""

    stretches: tuple[range, ...]

    @classmethod
    def of(cls, spans: "SpanSet | str | Iterable[int]") -> "SpanSet":
        if isinstance(spans, SpanSet):
            return spans
        if isinstance(spans, str):
            return cls(tuple(map(_parsed, spans.split(","))))
        stretches: list[range] = []
        for span in sorted(set(spans)):
            if stretches and (len(last := stretches[-1]) == 1 or span == last[-1] + last.step):
                stretches[-1] = range(last.start, span + 1, span - last[-1])
            else:
                stretches.append(range(span, span + 1))
        return cls(tuple(stretches))

    def __contains__(self, span: object) -> bool:
        return any(span in it for it in self.stretches)

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.stretches)

    def __len__(self) -> int:
        return sum(map(len, self.stretches))

    def __str__(self) -> str:
        return ",".join(
            str(it.start) + f"..{it[-1]}" * (len(it) > 1) + f"/{it.step}" * (it.step > 1)
            for it in self.stretches
        )


def _parsed(text: str) -> range:
    if not (found := _STRETCH.fullmatch(text)) or int(found[2] or found[1]) < int(found[1]):
        raise ValueError(f"{text!r} is not a range of spans")
    return range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))


StoredSpans = Annotated[SpanSet, PlainValidator(SpanSet.of), PlainSerializer(str, str)]
