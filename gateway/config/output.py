"""Contracts on the reply."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from gateway.config.schema_keywords import check_keywords
from gateway.config.section import Problem, Section, Word
from policies.schemas import schema_from_json

OutputAction = Literal["off", "flag", "block"]


class Output(Section):
    json_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    """A JSON Schema for every final answer, or the path of a file that holds one. A request's own applies too."""
    retries: int = Field(default=0, ge=0, le=10)
    """How often the model is told the error and asked again before the answer is 422. Streams are then buffered."""
    action: Annotated[OutputAction, Word] | None = None
    """For an answer that breaks its schema. Unset: `block` where `schema` or `retries` is given, else `flag`."""

    @property
    def effective_action(self) -> OutputAction:
        return self.action or (
            "block" if self.json_schema is not None or "retries" in self.model_fields_set else "flag"
        )

    @field_validator("json_schema", mode="before")
    @classmethod
    def _load_schema(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, str):
            source = (info.context or {}).get("source")
            try:
                given = json.loads(source.read_beside(given) if source else Path(given).read_bytes())
            except (OSError, ValueError) as error:
                raise ValueError(f"{given} cannot be read as JSON: {getattr(error, 'strerror', error)}") from None
        if isinstance(given, dict):
            if wrapper := next((key for key in ("json_schema", "schema") if isinstance(given.get(key), dict)), None):
                raise Problem("this wraps a schema, and would itself admit any JSON; give what is inside", wrapper)
            given = json.loads(json.dumps(given, default=str))  # YAML reads some words as dates
            check_keywords(given)
            schema_from_json(json.dumps(given).encode())
        return given

    @model_validator(mode="after")
    def _check_retries(self) -> Self:
        if self.retries and self.effective_action != "block":
            raise Problem(f"can never act under `action: {self.action}`", "retries")
        return self
