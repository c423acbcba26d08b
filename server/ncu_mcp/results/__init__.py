"""The answers: pydantic models from which both Markdown and JSON are rendered."""
