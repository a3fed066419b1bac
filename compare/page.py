"""A comparison as one HTML page that needs no other file."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.util import find_spec

from qopt.compare import tables
from qopt.compare.names import printable
from qopt.compare.report import Comparison
from qopt.dialects.errors import QoptError

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff; max-width: 58rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.15rem; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin: 2.2rem 0 .2rem; padding-top: .8rem; border-top: 1px solid #d5dbe1 }
p, li { color: #52606d; margin: .2rem 0 .7rem; overflow-wrap: anywhere }
.headline { margin: .4rem 0 0 }
.headline b { font-size: 2.4rem; color: #1f2933; margin-right: .4rem }
ul { background: #f4f6f8; border-radius: 4px; padding: .6rem 1rem .1rem 2rem; font-size: .9rem }
.scroll { overflow-x: auto; margin: .6rem 0 }
svg { display: block; width: 100%; min-width: 40rem; height: auto }
table { border-collapse: collapse; width: 100%; font-size: .88rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: left; white-space: nowrap; border-bottom: 1px solid #e4e8ec }
th { color: #52606d; font-weight: 600 }
.figure { text-align: right }
"""


def check_can_plot() -> None:
    if find_spec("matplotlib") is None:
        raise QoptError("an HTML report needs matplotlib; install qopt's `html` extra, or run `pip install matplotlib`")


def render(report: Comparison, title: str) -> str:
    check_can_plot()
    title = escape(printable(title))
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n"
        + "\n".join(_body(report))
        + "\n</html>\n"
    )


def _body(report: Comparison) -> Iterator[str]:
    from qopt.compare.plots import draw_drift, draw_layers, draw_states, svg

    yield f'<p class="headline"><b>{tables.level(report.sqnr_db)}</b> signal to error</p>'
    yield f"<p>Over {tables.conditions(report)}. Higher is better, and 6 dB more is half the error.</p>"
    if report.metric:
        yield f"<p>{escape(printable(str(report.metric)))}</p>"
    yield _table(tables.output_table(report))
    if report.tokens:
        yield f"<h2>Next token</h2><p>{report.tokens}, over {report.tokens.tokens:,} tokens.</p>"
        yield _table(tables.position_table(report))
    if report.notes:
        yield "<ul>" + "".join(f"<li>{escape(printable(note))}</li>" for note in report.notes) + "</ul>"
    if len(report.over_time) > 1:
        yield "<h2>Drift over time</h2>"
        yield "<p>Each model runs on its own state. A line that falls is error building up.</p>"
        yield _scrolling(svg(draw_drift, report))
    if report.states:
        yield "<h2>State</h2>"
        yield "<p>Values piled at an end of the range are clipped. A narrow heap in a wide range wastes levels.</p>"
        if any(state.histogram for state in report.states):
            yield _scrolling(svg(draw_states, report))
        yield _table(tables.state_table(report))
    if report.shares:
        yield f"<h2>Error by layer</h2><p>By cause: {tables.causes(report)}.</p>"
    if report.layers:
        yield _scrolling(svg(draw_layers, report))
        yield _table(tables.layer_table(report), [layer.full_name for layer in report.layers])
    if report.depths:
        yield "<h2>Error by layer</h2><p>Each figure includes the error of the layers before it.</p>"
        yield _table(tables.depth_table(report), [depth.full_name for depth in report.depths])


def _scrolling(content: str) -> str:
    return f'<div class="scroll">{content}</div>'


def _table(table: tables.Table, tips: Sequence[str] = ()) -> str:
    def row(tag: str, cells: list[str], tip: str = "") -> str:
        classes = ["" if column < table.text_columns else ' class="figure"' for column in range(len(cells))]
        content = "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in zip(classes, cells, strict=True))
        return f'<tr title="{escape(printable(tip))}">{content}</tr>' if tip else f"<tr>{content}</tr>"

    rows = [row("td", cells, *tips[number : number + 1]) for number, cells in enumerate(table.rows)]
    return _scrolling("\n".join(["<table>", row("th", table.header), *rows, "</table>"]))
