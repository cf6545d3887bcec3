"""Writes models/grammar/testdata/pydantic.json: the schemas that pydantic makes of some models, each with a document.

Run it with pydantic and email-validator installed.
"""

# pydantic need not be installed to check this program.
# mypy: disable-error-code="import-not-found, misc"

import datetime as dt
import enum
import json
import uuid
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, EmailStr, Field, HttpUrl


class Unit(enum.Enum):
    CELSIUS = "°C"
    KELVIN = "K"


class Reading(BaseModel):
    """A measurement."""

    model_config = ConfigDict(extra="forbid")
    town: str = Field(min_length=1, max_length=12, description="Where")
    unit: Unit = Field(Unit.KELVIN, description="Of the value")
    value: float = Field(gt=-273.15, le=1e4)
    days: int | None = Field(None, ge=1, lt=15, multiple_of=2)
    code: str = Field(pattern=r"^[A-Z]{2}-\d+$")
    place: tuple[float, float, bool]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog", "puppy"]
    tricks: list[str] = Field(max_length=2)


class Tree(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    counts: dict[str, int] = {}
    extra: Any = None
    children: list["Tree"] = Field([], max_length=2)


class Visit(BaseModel):
    key: uuid.UUID
    day: dt.date
    at: dt.datetime
    stay: dt.timedelta
    email: EmailStr
    site: HttpUrl
    old: IPv4Address
    new: IPv6Address


VISIT = {
    "key": str(uuid.UUID(int=3**70)),
    "day": "2000-02-29",
    "at": "2024-12-31T23:59:59.5+01:00",
    "stay": "P3DT4H",
    "email": "a.b+c@example.org",
    "site": "https://example.org:8080/a%20b?c=d#e",
    "old": "192.0.2.255",
    "new": "2001:db8::1",
}
DOCUMENTS = [
    Reading(town="Åre 😀\n", unit=Unit.CELSIUS, value=-40.5, days=14, code="SE-1", place=(63.4, 1e-7, True)),
    Tree(
        pet=Cat(kind="cat", lives=9), counts={"a": 1, "é": -2}, children=[Tree(pet=Dog(kind="puppy", tricks=["sit"]))]
    ),
    Visit.model_validate(VISIT),
]

if __name__ == "__main__":
    cases = [{"schema": d.model_json_schema(), "document": d.model_dump(mode="json")} for d in DOCUMENTS]
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    (Path(__file__).parent.parent / "models/grammar/testdata/pydantic.json").write_text(f"[\n{lines}\n]\n", "utf-8")
