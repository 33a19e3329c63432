"""Prints the dashboard: python deploy/grafana/generate.py > deploy/grafana/dashboards/tailrace.json"""

import re

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
)
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, VariableOption, VariableRefresh

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
WINDOW = "[$__rate_interval]"
BY_MODEL = "instance, model"


def chosen(expression):
    """Limits each metric to the instances that are picked at the top of the dashboard."""
    return re.sub(r"\b(?:tailrace|process)_\w+", r'\g<0>{instance=~"$instance"}', expression)


def per_second(counter, by="instance"):
    """Not rate(), which takes the small step back after a crash for a reset, and draws a huge spike."""
    return f"sum by ({by}) (clamp_min(deriv({counter}{WINDOW}), 0))"


def ratio(part, whole, by):
    return f"{per_second(part, by)} / ({per_second(whole, by)} > 0)"


def of_champion(expression):
    return f"({expression}) and on (instance, model) tailrace_champion == 1"


def right_of(whole):
    """For each class, the share of `whole` that the champion had right."""
    shares = ratio("tailrace_class_correct_total", whole, f"{BY_MODEL}, class")
    return f"avg by (instance, class) ({of_champion(shares)})"


def latency(quantile):
    buckets = f"sum by (instance, le) (rate(tailrace_batch_duration_seconds_bucket{WINDOW}))"
    return f"histogram_quantile({quantile}, {buckets})"


def query(expression, legend):
    return prometheus.Dataquery().expr(chosen(expression)).legend_format(f"{legend} {{{{instance}}}}".strip())


def figure(title, unit, expression, legend=""):
    return (
        stat.Panel()
        .title(title)
        .unit(unit)
        .datasource(SOURCE)
        .span(4)
        .height(4)
        .color_mode(BigValueColorMode.NONE)
        .graph_mode(BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(expression, legend).ref_id("A").instant())
    )


def chart(title, unit, lines, span=8):
    """`lines` maps legends to expressions."""
    legend = common.VizLegendOptions().show_legend(True)
    legend.display_mode(LegendDisplayMode.LIST).placement(LegendPlacement.BOTTOM)
    panel = timeseries.Panel().title(title).unit(unit).datasource(SOURCE).span(span).height(8).legend(legend)
    for letter, (name, expression) in zip("ABCDEF", lines.items(), strict=False):
        panel.with_target(query(expression, name).ref_id(letter).range())
    return panel


def overall(title, unit, expression):
    line = query(expression, "").legend_format("all").ref_id("A").range()
    return chart(title, unit, {}).with_target(line)


def scores(*named):
    return {f"{title} {{{{model}}}}": f"avg by ({BY_MODEL}) (tailrace_{name})" for title, name in named}


ACCURACY = f"avg by ({BY_MODEL}) (tailrace_accuracy)"
BASELINES = of_champion(f"avg by ({BY_MODEL}, baseline) (tailrace_baseline_accuracy)")
THROUGHPUT = per_second("tailrace_samples_total")
FLAGGED = per_second("tailrace_flagged_total", BY_MODEL)
LAG = "tailrace_consumer_lag_messages"
DRIFTS = f"sum by ({BY_MODEL}) (delta(tailrace_drifts_total{WINDOW})) > 0"

ROWS = {
    "Now": [
        figure("Champion's accuracy", "percentunit", of_champion(ACCURACY), "{{model}}"),
        figure("Best baseline", "percentunit", f"max by (instance) ({BASELINES})"),
        figure("Samples a second", "short", THROUGHPUT),
        figure("Lag", "short", f"sum by (instance) ({LAG})"),
        figure(
            "Last snapshot's age", "s", "time() - min by (instance) (tailrace_snapshot_timestamp_seconds)"
        ),
        figure("Ready", "bool", "min by (instance) (tailrace_ready)"),
    ],
    "Is the model good?": [
        chart(
            "Accuracy over the last 1,000",
            "percentunit",
            {"{{model}}": ACCURACY, "{{baseline}}": f"max by (instance, baseline) ({BASELINES})"},
            span=16,
        ),
        chart(
            "Recent log loss, in nats",
            "none",
            {"{{model}}": ratio("tailrace_loss_nats_total", "tailrace_scored_total", BY_MODEL)},
        ),
        *(
            chart(
                f"Champion's recent {score}",
                "percentunit",
                {"{{class}}": right_of(whole)},
            )
            for score, whole in [
                ("recall", "tailrace_class_labelled_total"),
                ("precision", "tailrace_class_predicted_total"),
            ]
        ),
        chart(
            "Scores over the whole life",
            "none",
            {
                "macro F1 {{model}}": f"avg by ({BY_MODEL}) (tailrace_macro_f1)",
                "kappa {{model}}": f"avg by ({BY_MODEL}) (tailrace_kappa)",
            },
        ),
    ],
    "A rare class, with --positive": [
        chart(
            "Ranking over the whole life",
            "none",
            scores(("average precision", "average_precision"), ("ROC AUC", "roc_auc")),
        ),
        chart("At the threshold", "percentunit", scores(("precision", "precision"), ("recall", "recall"))),
        chart(
            "Recently flagged",
            "percentunit",
            {"{{model}}": f"{FLAGGED} / on (instance) group_left {THROUGHPUT}"},
        ),
    ],
    "Does it keep up?": [
        chart(
            "Samples a second",
            "short",
            {"accepted": THROUGHPUT, "learned": per_second("tailrace_learned_total")},
        ),
        chart("Lag, in messages", "short", {"{{topic}}": f"sum by (instance, topic) ({LAG})"}),
        chart("Time for a batch", "s", {"median": latency(0.5), "99th percentile": latency(0.99)}),
    ],
    "All the chosen instances together": [
        overall("Samples a second", "short", f"sum({THROUGHPUT})"),
        overall("Lag, in messages", "short", f"sum({LAG})"),
        chart("Shards of each worker", "short", {"": "count by (instance) (tailrace_samples_total)"}),
    ],
    "Input": [
        chart(
            "Rejects a second",
            "short",
            {"{{reason}}": per_second("tailrace_rejected_total", "instance, reason")},
        ),
        chart(
            "Waiting for a match",
            "short",
            {
                "samples": "sum by (instance) (tailrace_held_samples)",
                "labels": "sum by (instance) (tailrace_waiting_labels)",
            },
        ),
        chart(
            "Dropped unmatched, a second",
            "short",
            {
                "samples": per_second("tailrace_expired_total"),
                "labels": per_second("tailrace_unmatched_labels_total"),
            },
        ),
    ],
    "Resources": [
        chart("Time for a snapshot", "s", {"": "max by (instance) (tailrace_snapshot_duration_seconds)"}),
        chart(
            "Size",
            "bytes",
            {
                "snapshot": "sum by (instance) (tailrace_snapshot_size_bytes)",
                "memory": "sum by (instance) (process_resident_memory_bytes)",
            },
        ),
        chart("Cores in use", "none", {"": f"sum by (instance) (rate(process_cpu_seconds_total{WINDOW}))"}),
    ],
}


def build():
    board = (
        dashboard.Dashboard("Tailrace")
        .uid("tailrace")
        .tags(["tailrace"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(
            dashboard.QueryVariable("instance")
            .label("Instance")
            .datasource(SOURCE)
            .query("label_values(tailrace_build_info, instance)")
            .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
            .multi(True)
            .include_all(True)
            .current(VariableOption(text="All", value="$__all"))
        )
        .annotation(
            dashboard.AnnotationQuery()
            .name("Drifts")
            .datasource(SOURCE)
            .enable(True)
            .icon_color("orange")
            .expr(chosen(DRIFTS))
            .step("10s")
            .title_format("Drift in {{model}} on {{instance}}")
        )
    )
    for title, panels in ROWS.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    built.annotations.list_val[0].placement = None  # The default hides its switch in a menu.
    for number, panel in enumerate(built.panels, 1):
        panel.id_val = number
    return built


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=2).encode(build()))
