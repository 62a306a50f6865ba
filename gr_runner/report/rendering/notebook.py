"""What an object shows of itself in a notebook."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

# Without the two classes, Jupyter would typeset a name that has dollar signs as a formula.
_TEMPLATE = """<div class="tex2jax_ignore mathjax_ignore">
{% set style = "text-align: left; padding: 0.2em 0.8em" %}
<p><b>{{ headline }}</b></p>
{% if png %}<img src="data:image/png;base64,{{ png }}" alt="{{ headline }}" style="max-width: 100%">{% endif %}
{% if rows %}<table>
<thead><tr>{% for title in header %}<th style="{{ style }}">{{ title }}</th>{% endfor %}</tr></thead>
{% for row in rows %}<tr>{% for cell in row %}<td style="{{ style }}">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endif %}
{% for note in notes if note %}<p>{{ note }}</p>{% endfor %}
</div>"""


class NotebookOutput(NamedTuple):
    headline: str
    notes: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    png: bytes = b""

    def html(self) -> str:
        import jinja2  # Slow to import, and a plain run does not need it.

        values = self._asdict() | {"png": base64.b64encode(self.png).decode()}
        return jinja2.Environment(autoescape=True).from_string(_TEMPLATE).render(values)
