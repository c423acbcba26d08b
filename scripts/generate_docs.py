#!/usr/bin/env python3
"""Rewrite the generated parts of the docs from the code. With --check, fail if they are stale."""

import inspect
import json
import re
import sys
from pathlib import Path
from typing import Any

from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.rules.base import Inquiry, Rule
from ncu_mcp.frontends.tools import TOOLS, Tool
from ncu_mcp.render.text import table
from ncu_mcp.report.model import Launch, LaunchInfo

ROOT = Path(__file__).resolve().parent.parent
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end generated -->)", re.DOTALL)


def rule_entry(rule: Rule) -> str:
    # What a rule needs is whatever it asks of a launch that has nothing.
    inquiry = Inquiry(Profile(Launch(LaunchInfo(index=0, kernel="", signature=""), {})))
    rule.check(inquiry)
    sections = ", ".join(dict.fromkeys(inquiry.missing_sections))
    text = inspect.cleandoc(rule.check.__doc__ or "")
    return f"### `{rule.id}`\n\n{text}\n\nKind: {rule.kind}. Needs: {sections}.\n"


def tool_entry(tool: Tool) -> str:
    required = tool.schema.get("required", [])
    rows = [
        (
            f"`{name}`",
            _type(field),
            "required" if name in required else _default(field),
            field.get("description", ""),
        )
        for name, field in tool.schema["properties"].items()
        if name != "format"
    ]
    arguments = table(("Argument", "Type", "Default", "Meaning"), rows) if rows else "No arguments."
    result = inspect.signature(tool.operation).return_annotation
    fields = ", ".join(
        f"`{name}`" for name, field in result.model_fields.items() if not field.exclude
    )
    return f"## `{tool.name}`\n\n{tool.description}\n\n{arguments}\n\nJSON fields: {fields}.\n"


def _type(field: dict[str, Any]) -> str:
    if "items" in field:
        return f"list of {_type(field['items'])}"
    return (
        ", ".join(f"`{choice}`" for choice in field["enum"]) if "enum" in field else field["type"]
    )


def _default(field: dict[str, Any]) -> str:
    return f"`{json.dumps(field['default'])}`" if "default" in field else ""


def main() -> int:
    parts = {
        "reference/diagnosis-playbook.md": "\n".join(map(rule_entry, RULES)),
        "docs/tools.md": "\n".join(map(tool_entry, TOOLS)),
    }
    stale = []
    for name, generated in parts.items():
        text = (ROOT / name).read_text(encoding="utf-8")
        before, after = GENERATED.split(text)
        if text != before + generated + after:
            stale.append(name)
            if "--check" not in sys.argv:
                (ROOT / name).write_text(before + generated + after, encoding="utf-8")
    if stale and "--check" in sys.argv:
        print(f"Stale: {', '.join(stale)}. Run scripts/generate_docs.py.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
