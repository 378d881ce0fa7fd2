from reid_toolkit.evaluation.tables import Row, build_table, format_latex, format_markdown


def make_row(method, *map_values, dataset="SYSU-MM01", protocols=("all-search", "indoor"), settings=None, **options):
    """One repeat per mAP value. Rank-1 falls as mAP rises, and each further protocol scores 10 higher."""
    results = [
        {
            "dataset": dataset,
            "non_standard": [],
            "results": [
                {"protocol": protocol, "mAP": value + 10 * index, "rank1": 100 - value, "mINP": value / 2}
                for index, protocol in enumerate(protocols)
            ],
        }
        for value in map_values
    ]
    return Row(method, settings or {}, results, **options)


def test_latex_groups_metrics_by_protocol_and_bolds_each_columns_best():
    rows = [
        make_row("a_b", 50, 52, published={"indoor": ("1", "2")}),
        make_row("Ours", 60),
        make_row("Pending"),
    ]
    table = build_table(rows, ["all", "indoor"], ["mAP", "rank1"], {"Ours": r"Ours ($\lambda=1$)"})
    assert format_latex(table).splitlines() == [
        r"\begin{tabular}{lrrrrrr}",
        r"\toprule",
        r" &  & \multicolumn{2}{c}{all} & \multicolumn{3}{c}{indoor} \\",
        r"\cmidrule(lr){3-4} \cmidrule(lr){5-7}",
        r"method & runs & mAP & rank-1 & mAP & rank-1 & published rank-1 / mAP \\",
        r"\midrule",
        r"a\_b & 2 & 51.0 $\pm$ 1.4 & \textbf{49.0 $\pm$ 1.4} & 61.0 $\pm$ 1.4 & \textbf{49.0 $\pm$ 1.4} & 1 / 2 \\",
        r"Ours ($\lambda=1$) & 1 & \textbf{60.0} & 40.0 & \textbf{70.0} & 40.0 &  \\",
        r"Pending & 0 & not measured & not measured & not measured & not measured &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    header, _, ours, _ = table
    assert header[2:4] == ["all: mAP", "all: rank-1"]
    assert ours[:3] == ["Ours", "1", "60.0"]


def test_only_rows_on_the_same_data_compete_and_displayed_ties_are_all_bold():
    def make_grid_row(ratio, learning_rate, value, **options):
        return make_row("m", value, settings={"DATA.LABELED_RATIO": ratio, "SOLVER.LR": learning_rate}, **options)

    rows = [
        make_grid_row("0.1", "1", 50),
        make_grid_row("0.1", "2", 55),
        make_grid_row("0.5", "1", 70.01),
        make_grid_row("0.5", "2", 70.04),
        make_grid_row("0.5", "3", 99, dataset="RegDB"),
    ]
    lines = format_markdown(build_table(rows, [""], ["mAP"])).splitlines()[2:]
    assert [line.split("|")[-2].strip() for line in lines] == ["50.0", "**55.0**", "**70.0**", "**70.0**", "99.0"]


def test_unmeasured_rows_and_columns_can_be_dropped():
    rows = [
        make_row("measured", 50, protocols=["all-search"]),
        make_row("pending"),
        make_row("pending and published", published={"all": ("1", "2")}),
    ]
    assert list(build_table(rows, ["all", "indoor"], ["mINP"], drop_unmeasured=True)) == [
        ["method", "runs", "all: mINP", "all: published rank-1 / mAP"],
        ["measured", "1", "25.0", ""],
        ["pending and published", "", "", "1 / 2"],
    ]


def test_method_names_are_escaped():
    table = build_table([make_row("*\\input{x}\n5% & <b>| _a_ $")], [""], [])
    assert r"{*}\textbackslash{}input\{x\} 5\% \& \textless{}b\textgreater{}\textbar{} \_a\_ \$ &" in format_latex(
        table
    )
    assert format_markdown(table).splitlines()[2] == r"| \*\\input{x} 5% & \<b\>\| \_a_ \$ | 0 |"
