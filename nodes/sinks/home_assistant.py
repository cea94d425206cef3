"""The messages by which Home Assistant's MQTT discovery turns each source and zone into a device with sensors."""

import hashlib
import math
from collections.abc import Collection, Iterator
from typing import Any

from rppg_engine.nodes.records.fields import FIELDS, Field
from rppg_engine.nodes.records.pressure import NOT_MEDICAL


def _sensor(field: Field) -> dict[str, Any]:
    sensor: dict[str, Any] = {"name": field.title}
    if field.digits is not None:
        sensor["state_class"] = "measurement"
    if field.icon:
        sensor["icon"] = f"mdi:{field.icon}"
    if field.unit:
        return sensor | {"unit_of_measurement": field.unit, "suggested_display_precision": 0}
    return sensor | {"entity_category": "diagnostic"}


_SENSORS = {name: _sensor(field) for name, field in FIELDS.items() if field.title}
# Attributes that tell whose reading a sensor shows.
_WHOSE = {name: name for name in ("face", "zone", "face_box")}


def discovery_messages(
    source: str, fields: Collection[str], source_topic: str, status_topic: str, stale_seconds: float
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each sensor's topic below the discovery prefix, and its configuration."""
    # An identifier takes only letters, digits, "_" and "-", and no two sources may share one.
    device = "rppg_" + hashlib.sha256(source_topic.encode()).hexdigest()[:12]
    for field in (field for field in _SENSORS if field in fields):
        is_vital = "entity_category" not in _SENSORS[field]
        topics = [status_topic, f"{source_topic}/availability"] if is_vital else [status_topic]
        config = _SENSORS[field] | {
            "unique_id": f"{device}_{field}",
            "device": {"identifiers": [device], "name": source, "model": "rppg-engine"},
            "state_topic": f"{source_topic}/state",
            "value_template": f"{{{{ value_json.{field} }}}}",
            "availability": [{"topic": topic} for topic in topics],
            "availability_mode": "all",
            "expire_after": math.ceil(stale_seconds),
        }
        if is_vital:
            attributes = _WHOSE | (_of_pressure(field) if field.endswith("_mmhg") else {})
            pairs = ", ".join(f"'{name}': value_json.{key}" for name, key in attributes.items() if key in fields)
            if field.endswith("_mmhg"):
                pairs = ", ".join(filter(None, (pairs, f"'note': 'This is {NOT_MEDICAL}'")))
            config["json_attributes_topic"] = config["state_topic"]
            config["json_attributes_template"] = f"{{{{ {{{pairs}}} | tojson }}}}"
        yield f"sensor/{device}/{field}/config", config


def _of_pressure(field: str) -> dict[str, str]:
    return {
        "interval_90": f"{field[:3]}_interval",
        "basis": "bp_basis",
        "pulse_shift": f"{field[:3]}_shift_mmhg",
        "profile": "bp_profile",
    }
