import re
from dataclasses import fields
from pathlib import Path

import breakout_tf as bt

ROOT = Path(__file__).parents[1]


def format_settings_table():
    names = ("fast", "classic", "ppo")
    rows = [f"| Setting | {' | '.join(names)} | Meaning |", "|---" * 5 + "|"]
    for setting in fields(bt.Settings)[1:]:
        presets = map(bt.preset, names)
        values = (getattr(p, setting.name) if p.has_effect(setting.name) else None for p in presets)
        cells = " | ".join("" if value is None else str(value) for value in values)
        rows.append(f"| `{setting.name}` | {cells} | {setting.metadata['description']} |")
    return "\n".join(rows)


def test_the_settings_page_matches_the_presets():
    assert format_settings_table() in (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")


def test_links_lead_to_files():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("saved_models/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
