"""The service's OpenAPI document, with the model's own columns."""

from typing import Any
from urllib.parse import quote

from dist_cs import __version__
from dist_cs.live.columns import ColumnReader
from dist_cs.live.model import RowModel
from dist_cs.live.scoring import MOST_REASONS

MOST_BYTES = 8 * 2**20
MOST_ENTRIES = 10_000

_NAME = {"type": ["string", "integer"]}
_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The token is missing or wrong.",
    "403": "The Host header does not name loopback.",
    "409": "Another row has this id.",
    "413": f"The body has over {MOST_BYTES:,} bytes, or over {MOST_ENTRIES:,} entries.",
    "415": "The Content-Type is not application/json.",
    "422": "An entry cannot be read. Nothing was taken.",
    "503": "The state cannot be written. Nothing was taken.",
}


def openapi(model: RowModel, *, needs_token: bool) -> dict[str, Any]:
    options = [
        {"name": "reasons", "in": "query", "schema": {"type": "integer", "minimum": 0, "maximum": MOST_REASONS}},
        {"name": "remember", "in": "query", "schema": {"type": "boolean", "default": True}},
    ]
    score = _post("Score a row, or a list of rows", _one_or_many("Row"), _one_or_many("Answer"))
    return {
        "openapi": "3.1.0",
        "info": {"title": "dist-cs", "version": __version__},
        "paths": {
            "/score": {"post": score | {"parameters": options}},
            "/labels": {"post": _post("Take the labels of earlier rows", _one_or_many("Label"), _named("Taken"))},
            **{
                f"/tables/{quote(name)}": {"post": _post(f"Take rows of {name}", _one_or_many(row), _named("Added"))}
                for name, row in _related_schemas(model).items()
            },
            "/health": {"get": _get("Say whether rows can be taken") | {"security": []}},
            "/metrics": {"get": _get("Give Prometheus metrics")},
            "/openapi.json": {"get": _get("Give this document")},
        },
        "components": {"schemas": _schemas(model), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if needs_token else [],
    }


def _schemas(model: RowModel) -> dict[str, Any]:
    reader, schema, number, text = model.reader, model.reader.schema, {"type": "number"}, {"type": "string"}
    label = {"description": "One of the classes", "examples": model.estimator.classes_.tolist()}
    needed, time = _needed(reader), _time(reader)
    optional = {reader.id: _NAME, model.policy.cost_column: number, schema.label: label, schema.label_time: time}
    reason = _object({"kind": text, "name": text, "code": text, "effect": number, "words": text})
    flags = {name: {"type": "boolean"} for name in ("flag", "late")}
    return {
        "Row": _object(needed, {name: one for name, one in optional.items() if name and name not in needed}),
        "Answer": _object({"id": {}, "probability": number, **flags}, {"reasons": {"type": "array", "items": reason}}),
        "Label": _object({"id": _NAME, "label": label}, {"time": time}),
        "Taken": _object({"taken": {"type": "integer"}, "unknown": {"type": "array", "items": _NAME}}),
        "Added": _object({"taken": {"type": "integer"}}),
        **{row: _object(_needed(model.tables[name].reader)) for name, row in _related_schemas(model).items()},
        "Refusal": _object({"error": text}, {"column": {"type": ["string", "null"]}}),
    }


def _related_schemas(model: RowModel) -> dict[str, str]:
    """Name the schema of each table that a state can take. The table's own name may have any characters."""
    keyed = [name for name, table in model.tables.items() if table.saved.schema.id is not None]
    return {name: f"Related{number}" for number, name in enumerate(keyed, 1)}


def _needed(reader: ColumnReader) -> dict[str, Any]:
    needed: dict[str, Any] = {reader.id: _NAME} if reader.needs_ids else {}
    needed |= dict.fromkeys(reader.schema.time_columns, _time(reader))
    for name in reader.columns:
        plain = name not in (*reader.links, *reader.texts, *reader.dates)
        needed.setdefault(name, {"type": ["number", "null"] if plain else ["string", "number", "null"]})
    return needed


def _time(reader: ColumnReader) -> dict[str, Any]:
    if reader.dated is False:
        return {"type": "number"}
    return {"type": ["string", "number"], "examples": ["2024-01-31 14:00:05"]}


def _object(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


def _named(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str) -> dict[str, Any]:
    return {"oneOf": [_named(name), {"type": "array", "items": _named(name), "maxItems": MOST_ENTRIES}]}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _post(summary: str, body: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
    responses = {status: {"description": words, **_content(_named("Refusal"))} for status, words in _REFUSALS.items()}
    responses["200"] = {"description": "It is on the disk.", **_content(answer)}
    return {"summary": summary, "requestBody": {"required": True, **_content(body)}, "responses": responses}


def _get(summary: str) -> dict[str, Any]:
    return {"summary": summary, "responses": {"200": {"description": "It is in the body."}}}
