"""The dashboards against the types that Grafana Labs generates from Grafana's own schema."""

import enum
import importlib
import json
import re
import typing
from itertools import product

import pytest
import yaml
from grafana_foundation_sdk.models import dashboard, prometheus, units
from processes import ROOT

GRAFANA = ROOT / "deploy/grafana"
DASHBOARDS = sorted((GRAFANA / "dashboards").iterdir())
UNITS = {unit for unit in vars(units).values() if isinstance(unit, str)}

each_dashboard = pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)


def faults(value, kind, where=""):
    """The places where JSON has a key, a type or a choice that `kind` does not allow."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        return min((faults(value, own, where) for own in arguments), key=len)
    if origin is list and isinstance(value, list):
        items = (faults(item, *arguments, f"{where}[{i}]") for i, item in enumerate(value))
        return [fault for found in items for fault in found]
    if hasattr(kind, "to_json") and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        fields = {camel_case(name.removesuffix("_val")): own for name, own in hints.items()}
        if kind is dashboard.Panel:
            fields["targets"] = list[prometheus.Dataquery]
        found = [f"{where}.{key}" for key in value if key not in fields]
        for key in value.keys() & fields.keys():
            found += faults(value[key], fields[key], f"{where}.{key}")
        return found
    if origin is typing.Literal:
        fits = value in arguments
    elif isinstance(kind, enum.EnumType):
        fits = value in [member.value for member in kind]
    else:
        fits = kind is object or type(value) in ((int, float) if kind is float else (kind,))
    return [] if fits else [where]


def camel_case(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def panel_faults(panel):
    """The schema leaves `options` and `custom` to each type of panel."""
    if panel["type"] == "row":
        return faults(panel, dashboard.RowPanel)
    plugin = importlib.import_module(f"grafana_foundation_sdk.models.{panel['type']}")
    defaults = panel["fieldConfig"]["defaults"]
    found = faults(panel, dashboard.Panel) + faults(panel["options"], plugin.Options, ".options")
    if "custom" in defaults:
        found += faults(defaults["custom"], plugin.FieldConfig, ".custom")
    return found if defaults["unit"] in UNITS else [*found, ".unit"]


@each_dashboard
def test_a_dashboard_follows_the_schema(path):
    board = json.loads(path.read_text())
    assert board["schemaVersion"] == dashboard.Dashboard().schema_version
    assert faults(board | {"panels": []}, dashboard.Dashboard) == []
    for panel in board["panels"]:
        assert panel_faults(panel) == [], panel["title"]


@pytest.mark.parametrize(
    ("right", "wrong", "place"),
    [
        ('"legendFormat"', '"legend"', ".targets[0].legend"),
        ('"h": 8', '"h": "8"', ".gridPos.h"),
        ('"sort": "desc"', '"sort": "down"', ".options.tooltip.sort"),
        ('"showPoints"', '"points"', ".custom.points"),
        ('"unit": "', '"unit": "x', ".unit"),
    ],
)
def test_the_check_finds_mistakes(right, wrong, place):
    panels = json.loads(DASHBOARDS[0].read_text())["panels"]
    text = json.dumps(next(panel for panel in panels if panel["type"] == "timeseries"))
    assert place in panel_faults(json.loads(text.replace(right, wrong)))


@each_dashboard
def test_panels_tile_the_page_and_use_our_data_source(path):
    panels = json.loads(path.read_text())["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        cell
        for x, y, w, h in (map(panel["gridPos"].get, "xywh") for panel in panels)
        for cell in product(range(y, y + h), range(x, x + w))
    ]
    assert sorted(cells) == list(product(range(len(cells) // 24), range(24)))

    sources = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())
    (source,) = sources["datasources"]
    for panel in panels:
        if panel["type"] != "row":
            assert panel["datasource"] == {"type": source["type"], "uid": source["uid"]}
            assert panel["description"]
        if panel["type"] == "bargauge":  # or else Grafana leaves a lone bar without its name
            assert panel["fieldConfig"]["defaults"]["displayName"]
