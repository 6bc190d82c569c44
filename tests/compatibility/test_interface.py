"""Whatever a release offered is still offered. Additions pass; removals and changes fail."""

import json
from pathlib import Path

import pytest
from compatibility import describe

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def then_and_now(release, part):
    then, now = json.loads((release / f"{part.__name__}.json").read_text()), part()
    assert not then.keys() - now.keys()
    return [(name, then[name], now[name]) for name in then]


def test_every_call_means_what_it_did(release):
    for function, then, now in then_and_now(release, describe.signatures):
        positional = [parameter[:2] for parameter in then if parameter[1] in BY_POSITION]
        assert [parameter[:2] for parameter in now[: len(positional)]] == positional, function
        defaults = {name: default for name, kind, default in now if not kind.startswith("VAR")}
        for name, kind, default in then:
            if kind.startswith("VAR"):
                assert kind in [kind for _, kind, _ in now], function
            else:  # a parameter that was required may gain a default
                assert default in (defaults.pop(name), None), (function, name)
        assert None not in defaults.values(), f"{function} has a new parameter with no default"


def test_every_attribute_and_method_is_kept(release):
    for case, then, now in then_and_now(release, describe.attributes):
        assert {name: now.get(name) for name in then} == then, case


def test_every_flag_is_kept(release):
    pairs = then_and_now(release, describe.flags)
    for flag, then, now in pairs:
        assert now["takes_value"] == then["takes_value"], flag
        assert now["required"] <= then["required"], flag
        assert then["default"] in (None, now["default"]), flag
        if now["choices"]:
            assert set(then["choices"] or ["anything"]) <= set(now["choices"]), flag
    known = {flag for flag, _, _ in pairs}
    for flag, now in describe.flags().items():
        if now["required"] and f"{flag.split()[0]} --help" in known:
            assert flag in known, f"{flag} is new, and required"


def test_every_json_key_is_kept(release):
    for command, then, now in then_and_now(release, describe.json_keys):
        assert not then.keys() - now.keys(), command
        for key, kind in then.items():
            assert kind in (None, now[key]), (command, key)
