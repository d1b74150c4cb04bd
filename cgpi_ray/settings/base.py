"""The base of every validated record of settings."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cgpi_ray.errors import UsageError


def optional(default: Any = None) -> Any:
    """A field that is left out while it has its default, so that it changes no key of a study without it."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Settings(BaseModel):
    """An immutable record whose `checked` constructor names the first bad value."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name, reason = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
            raise UsageError(f"bad value {values.get(name)!r} for {name}: {reason[0].lower()}{reason[1:]}") from None
