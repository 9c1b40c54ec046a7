"""Filling a page's template. Users' text is escaped, and `tojson` keeps it from closing a script."""

from pathlib import Path


def filled(template: Path, **values: object) -> str:
    """The Jinja template in this file, rendered with `values`."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, loader=FileSystemLoader(template.parent))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(template.name).render(values)
