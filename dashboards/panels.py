"""The few kinds of panel that the dashboards are made of."""

from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

from dashboards.queries import RANGE, STEP, Count

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
USD, SHARE, SECONDS, NUMBER = "currencyUSD", "percentunit", "s", "short"

Panel = stat.Panel | bargauge.Panel | timeseries.Panel
_Kind = TypeVar("_Kind", stat.Panel, bargauge.Panel, timeseries.Panel)


def figure(title: str, about: str, query: str, unit: str = NUMBER) -> stat.Panel:
    return (
        _described(stat.Panel(), title, about, unit)
        .height(4)
        .with_target(_target(query, title).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(options.BigValueColorMode.NONE)
    )


def total(title: str, about: str, count: Count, unit: str = NUMBER) -> stat.Panel:
    query = count.during(RANGE)
    return figure(title, about, query if unit == USD else f"round({query})", unit).no_value("0")


def ranking(title: str, about: str, query: str, legend: str, unit: str = NUMBER) -> bargauge.Panel:
    return (
        _described(bargauge.Panel(), title, about, unit)
        .with_target(_target(f"sort_desc(topk(10, {query}))", legend).instant())
        # Grafana leaves out the name of a lone bar unless it has a display name.
        .display_name(legend.replace("{{", "${__field.labels.").replace("}}", "}"))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue"))
        .no_value("None")
    )


def largest(title: str, about: str, count: Count, by: str, unit: str = NUMBER) -> bargauge.Panel:
    query = count.during(RANGE, by)
    return ranking(title, about, f"{query if unit == USD else f'round({query})'} > 0", _legend(by), unit)


def lines(title: str, about: str, queries: dict[str, str], unit: str) -> timeseries.Panel:
    """`queries` are by their legends."""
    panel = (
        _described(timeseries.Panel(), title, about, unit)
        .interval("1m")
        .max_data_points(150)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
    )
    for index, (legend, query) in enumerate(queries.items()):
        panel.with_target(_target(query, legend).range().ref_id(chr(ord("A") + index)))
    return panel


def bars(title: str, about: str, count: Count, by: str, unit: str = NUMBER) -> timeseries.Panel:
    return (
        lines(title, f"{about} A bar holds all since the bar before.", {_legend(by): count.during(STEP, by)}, unit)
        .draw_style(options.GraphDrawStyle.BARS)
        .fill_opacity(80)
        .show_points(options.VisibilityMode.NEVER)
        .stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
        .no_value("None")
    )


def _described(panel: _Kind, title: str, about: str, unit: str) -> _Kind:
    return panel.title(title).description(about).datasource(SOURCE).unit(unit).min(0).height(8)


def _target(query: str, legend: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id("A").expr(query).legend_format(legend)


def _legend(by: str) -> str:
    return " ".join("{{" + label + "}}" for label in by.split(", "))
