"""Data as users hold it, and input that must be refused."""

import awkward as ak
import hist
import numpy as np
import pandas as pd
import polars as pl
import pytest
import uproot

import pystatmodel as psm

X, ERROR, MU = psm.Observable("x", 0, 100), psm.Observable("e"), psm.Parameter("mu", 20)
MODEL = psm.Gaussian(X, MU, ERROR)
COLUMNS = {"x": np.array([18.0, 25, 21, 30, 120]), "e": np.array([1.0, 2, 3, 4, 5])}
MEAN = np.average(COLUMNS["x"][:4], weights=COLUMNS["e"][:4] ** -2)


def each(convert):
    return lambda columns: {name: convert(column) for name, column in columns.items()}


def read_only(column):
    return np.frombuffer(column.tobytes())


HOLDERS = {
    "pandas": pd.DataFrame,
    "pandas with an index": lambda c: pd.DataFrame(c, index=[9, 3, 3, 0, 1]),
    "pandas nullable": lambda c: pd.DataFrame(c).astype("Int64"),
    "polars": pl.DataFrame,
    "awkward": ak.Array,
    "awkward options": lambda c: ak.Array(each(lambda a: ak.mask(a, a > 0))(c)),
    "structured": lambda c: np.rec.fromarrays(list(c.values()), names=list(c)).view(np.ndarray),
    "records": lambda c: np.rec.fromarrays(list(c.values()), names=list(c)),
    "by observable": lambda c: {X: c["x"], ERROR: c["e"]},
    "unused text": lambda c: {**c, "label": ["a", "b"]},
    "lists": each(np.ndarray.tolist),
    "tuples": each(tuple),
    "series": each(pd.Series),
    "strided": each(lambda a: np.repeat(a[::-1], 3)[::-3]),
    "read-only": each(read_only),
    "nothing masked": each(np.ma.array),
    **{
        d: each(lambda a, d=d: a.astype(d))
        for d in ("u1", "i2", ">i8", "f2", "f4", ">f4", ">f8", "g", "O")
    },
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_every_holder_gives_the_same_fit(hold):
    likelihood = psm.Likelihood(MODEL, hold(COLUMNS))
    assert likelihood.nll() == psm.Likelihood(MODEL, COLUMNS).nll()
    assert likelihood.fit().values[MU] == pytest.approx(MEAN)
    assert MODEL.pdf(hold(COLUMNS)) == pytest.approx(MODEL.pdf(COLUMNS))


@pytest.mark.parametrize(
    "hold", [list, tuple, pd.Series, pl.Series, ak.Array, pd.Index, lambda a: a[:, None]]
)
def test_a_bare_column(hold):
    model, weights = psm.Gaussian(X, MU, 2), COLUMNS["e"]
    expected = psm.Likelihood(model, COLUMNS["x"], weights=weights).nll()
    assert psm.Likelihood(model, hold(COLUMNS["x"]), weights=hold(weights)).nll() == expected


def test_files_read_by_uproot(tmp_path):
    counts = np.histogram(COLUMNS["x"], 10, (0, 100))
    filled = hist.Hist.new.Reg(10, 0, 100).Double().fill(COLUMNS["x"])
    with uproot.recreate(tmp_path / "data.root") as file:
        file.mktree("events", {"x": "f8", "e": "f8"}).extend(COLUMNS)
        file["counts"] = filled
    model = psm.Gaussian(X, MU, 5)
    with uproot.open(tmp_path / "data.root") as file:
        tree = file["events"]
        for data in (*(tree.arrays(library=name) for name in ("np", "ak", "pd")), tree):
            assert psm.Likelihood(MODEL, data).fit().values[MU] == pytest.approx(MEAN)
        for data in (file["counts"], filled):
            likelihood = psm.Likelihood(model, data)
            assert likelihood.nll() == psm.Likelihood(model, counts).nll()
            assert "1 outside" in str(likelihood)


@pytest.mark.parametrize("hold", [list, np.array, pd.Categorical, pl.Series, ak.Array, pd.Series])
def test_states_of_a_category(hold):
    tag = psm.Category("tag", {"up": 1, "down": -1})
    model = psm.Gaussian(X, MU + tag, 1)
    data = {"x": [22, 18, 24], "tag": hold(["up", "down", "up"])}
    assert psm.Likelihood(model, data).fit().values[MU] == pytest.approx(21)
    with pytest.raises(ValueError, match=r"'left'.*'tag'"):
        psm.Likelihood(model, data | {"tag": hold(["up", "left", "up"])})


def test_later_changes_to_the_input_do_not_reach_the_likelihood():
    data = {name: column[:4].copy() for name, column in COLUMNS.items()}
    likelihood = psm.Likelihood(MODEL, data)
    data["x"] += 5
    assert likelihood.fit().values[MU] == pytest.approx(MEAN)


BAD_COLUMNS = {
    "NaN": [[1, np.nan, 3], pl.Series([1.0, np.nan, 3])],
    "infinite": [[1, np.inf, 3], [-np.inf, 2, 3]],
    "text": [
        ["1", "2", "3"],
        np.array([b"1", b"2", b"3"]),
        pd.Series(["a", "b", "c"]),
        pl.Series(["a", "b", "c"]),
        ak.Array(["a", "b", "c"]),
        [1, "2", 3],
    ],
    "missing": [
        [1, None, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.array([1, None, 3]),
        pl.Series([1, None, 3]),
        ak.Array([1, None, 3]),
    ],
    "jagged|one number": [
        [[1], [2, 3], []],
        ak.Array([[1], [2, 3], []]),
        pl.Series([[1], [2, 3], []]),
        pd.Series([[1], [2, 3], []]),
        np.ones((3, 2)),
    ],
    "unequal lengths": [[1, 2], 1.0],
    "not real numbers": [[1j, 2, 3], np.arange(3).astype("datetime64[s]")],
}


@pytest.mark.parametrize(("cause", "column"), [(k, c) for k, v in BAD_COLUMNS.items() for c in v])
def test_bad_column_is_named_with_the_cause(cause, column):
    good = {"x": [1, 2, 3], "e": [1, 1, 1]}
    for name, options in (
        ("x", {"data": good | {"x": column}}),
        ("weights?", {"data": good, "weights": column}),
    ):
        with pytest.raises((TypeError, ValueError), match=cause) as error:
            psm.Likelihood(MODEL, **options)
        error.match(f"'{name}'")


@pytest.mark.parametrize(
    "hold", [dict, pd.DataFrame, pl.DataFrame, ak.Array, HOLDERS["structured"]]
)
def test_misspelt_column(hold):
    with pytest.raises(KeyError, match=r"no column 'x'\. Did you mean 'X'"):
        psm.Likelihood(MODEL, hold({"X": COLUMNS["x"], "e": COLUMNS["e"]}))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: psm.Likelihood(MODEL, {"x": [200], "e": [1]}), "No event has 'x' in its range"),
        (lambda: psm.Likelihood(MODEL, {"x": [], "e": []}), "No event"),
        (lambda: psm.Likelihood(MODEL, {"x": [1], "e": [-1]}), "'sigma' of Gaussian"),
        (lambda: psm.Likelihood(MODEL, COLUMNS["x"]), "needs the columns"),
        (lambda: psm.Likelihood(MODEL, COLUMNS, ranges={X: (5, 1)}), "'x'.*reversed"),
        (lambda: psm.Likelihood(MODEL, COLUMNS, ranges={"y": (1, 5)}), "'y'"),
        (lambda: psm.Likelihood(MODEL, COLUMNS, weights=np.zeros(5)), "weights sum to 0"),
        (lambda: psm.Likelihood(psm.Uniform(X), "events.root"), "text"),
        (lambda: psm.Likelihood(psm.Uniform(X), None), "'x'"),
        (lambda: psm.Likelihood(psm.Uniform(X), ([1, -2], [0, 50, 100])), "Bin 1"),
        (lambda: psm.Likelihood(psm.Uniform(X), ([1, 2], [0, 50, 40])), "edges of 'x'"),
        (
            lambda: psm.Likelihood(psm.Uniform(X), ([1, 2], [0, 50, 100]), ranges={X: (0, 70)}),
            "bin edges",
        ),
        (lambda: psm.Likelihood(psm.Poisson(X, MU), [-1]), "No event has 'x'"),
        (lambda: psm.Parameter("p", 5, bounds=(0, 1)), "'p'.*bounds"),
        (lambda: psm.Parameter("p", 0.5, bounds=(1, 0)), "'p'.*lower end"),
        (lambda: psm.Observable("y", 1, 0), "'y'.*lower end"),
        (lambda: psm.Gaussian(X, 0, psm.Parameter("width", -1)), "width = -1"),
        (lambda: psm.Gaussian(X, MU, psm.Parameter("mu", 1)), "both called 'mu'"),
        (
            lambda: psm.Likelihood(psm.Gaussian(X, 0, psm.Parameter("w", 1, bounds=(0, 2))), 1).fit(
                start={"w": 3}
            ),
            "'w'.*bounds",
        ),
    ],
)
def test_bad_input_names_the_culprit(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
