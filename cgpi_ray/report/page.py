"""report.html: one file that needs no network."""

from jinja2 import Environment, PackageLoader

from cgpi_ray.report.sections import plan_lines, result_sections
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Results


def report_page(name: str, request: Request, results: Results) -> bytes:
    templates = Environment(loader=PackageLoader("cgpi_ray.report", "."), autoescape=True, trim_blocks=True)
    page = templates.get_template("page.html")
    return page.render(
        name=name, request=request, plan=plan_lines(request), sections=result_sections(request, results)
    ).encode()
