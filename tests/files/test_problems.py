import contextlib
import copy
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import budgetdoe as bd
from budgetdoe.files import read_problem
from budgetdoe.files.problems import IS_KIND, built_in

MODELS = Path(__file__).parents[2] / "models"
X5 = [-1, -0.5, 0, 0.5, 1]
BASE = {
    "version": 1,
    "candidates": {"grid": {"x": X5}, "derived": {"cost": "2 + x"}},
    "response": "1 + x",
    "constraints": [{"type": "RunCount", "n": 4}],
}
CONSTRAINTS = [
    ({"type": "run_count", "at_most": "1.2K"}, bd.RunCount(at_most=1200)),
    (
        {"type": "Budget", "cost": "cost", "limit": "1.3B", "setup": 2, "per": "x"},
        bd.Budget("cost", 1.3e9, setup=2, per="x"),
    ),
    ({"type": "MaxRepeats", "k": 2, "name": "7B"}, bd.MaxRepeats(2, name="7B")),
    ({"type": "Required", "where": {"x": "50%"}}, bd.Required({"x": 0.5})),
    ({"type": "Quota", "where": "x > 0", "at_most": "25%", "share": True}, bd.Quota("x > 0", at_most=0.25, share=True)),
    ({"type": "LinearConstraint", "matrix": [X5], "upper": 1}, bd.LinearConstraint([X5], upper=1)),
    ({"type": "MaxLevels", "by": ["x"], "k": 2}, bd.MaxLevels("x", 2)),
    ({"type": "MinBatch", "size": 2}, bd.MinBatch(2)),
    ({"type": "OneOf", "groups": ["x < 0", {"x": [0, 1]}]}, bd.OneOf("x < 0", {"x": [0, 1]})),
]
EMAX = {"type": "Nonlinear", "mean": "a*x/(b+x)", "parameters": {"a": "1K", "b": 2}}
PARTS = [
    ({"criterion": {"type": "D", "terms": ["x"]}}, {"criterion": bd.DOptimal(["x"])}),
    ({"criterion": {"type": "c", "vector": {"x": 2}}}, {"criterion": bd.COptimal([0, 2])}),
    ({"criterion": {"type": "LOptimal", "matrix": [[1, 2]]}}, {"criterion": bd.LOptimal([[1, 2]])}),
    ({"criterion": {"type": "G", "points": {"x": [2, 3]}}}, {"criterion": bd.GOptimal({"x": [2, 3]})}),
    ({"criterion": {"type": "I", "points": [{"x": "2 thousand"}]}}, {"criterion": bd.IOptimal({"x": [2000]})}),
    ({"prior": {"sd": [1, float("inf")]}}, {"prior": bd.Prior(sd=[1, np.inf])}),
    ({"prior": [[2, 1], [1, 2]]}, {"prior": [[2, 1], [1, 2]]}),
    (
        {"completed": [{"x": 0.3, "count": 2}], "noise_sd": "cost"},
        {"completed": {"x": [0.3, 0.3], "cost": [2.3, 2.3]}, "noise_sd": "cost"},
    ),
    ({"response": EMAX}, {"response": bd.Nonlinear("a*x/(b+x)", {"a": 1000, "b": 2})}),
    (
        {"response": {"type": "GLM", "formula": "x", "family": "poisson", "coefficients": [0.9, 0.8]}},
        {"response": bd.GLM("x", "poisson", [0.9, 0.8])},
    ),
    ({"response": ["1", EMAX]}, {"response": ["1", bd.Nonlinear("a*x/(b+x)", {"a": 1000, "b": 2})]}),
    (
        {"response": {"type": "Blocks", "response": "x", "by": "cost", "sd": 1}},
        {"response": bd.Blocks("x", "cost", sd=1)},
    ),
]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def read(folder, document=BASE, **changes):
    lines = [f"{json.dumps(key)} = {toml(value)}" for key, value in (document | changes).items() if value is not None]
    (folder / "problem.toml").write_text("\n".join(lines))
    return read_problem(folder / "problem.toml")


def in_python(**changes):
    table = bd.grid(x=X5).assign(cost=lambda table: 2 + table.x)
    return bd.Problem(table, **{"response": "1 + x", "criterion": "A", "constraints": [bd.RunCount(4)]} | changes)


@pytest.mark.parametrize(("written", "constraint"), CONSTRAINTS)
def test_constraints_are_those_of_the_constructors(tmp_path, written, constraint):
    found, expected = (
        read(tmp_path, constraints=[written]).problem.constraint_set,
        in_python(constraints=[constraint]).constraint_set,
    )
    assert (found.names, list(found.bounds)) == (expected.names, list(expected.bounds))
    for part in ("matrix", "indicator_matrix", "indicators", "lower", "upper"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))
    np.testing.assert_array_equal([found.box.lower, found.box.upper], [expected.box.lower, expected.box.upper])


@pytest.mark.parametrize(("written", "arguments"), PARTS)
def test_other_parts_are_those_of_the_constructors(tmp_path, written, arguments):
    found, expected = read(tmp_path, **written).problem, in_python(**arguments)
    assert type(found.criterion) is type(expected.criterion)
    np.testing.assert_allclose(found.criterion.targets(found), expected.criterion.targets(expected))
    np.testing.assert_allclose(found.rows, expected.rows)
    np.testing.assert_allclose(found.known, expected.known)


def test_every_built_in_can_be_named():
    homes = ("criteria", *(f"problem.{name}" for name in ("constraints", "responses", "nonlinear", "blocks")))
    public = [cls for name in bd.__all__ if isinstance(cls := getattr(bd, name), type)]
    ours = {cls.__name__ for cls in public if cls.__module__.removeprefix("budgetdoe.").startswith(homes)}
    named = [name for name in bd.__all__ for kind in IS_KIND if built_in(kind, name)]
    assert len(named) == len(set(named)) > 20
    assert ours - set(named) <= {"Criterion", "CustomCriterion"}


@pytest.mark.parametrize(
    ("candidates", "levels"),
    [
        ({"grid": {"x": {"from": 0, "to": 0.3, "step": 0.1}}}, [0, 0.1, 0.2, 0.3]),
        ({"grid": {"x": {"from": "10M", "to": "1B", "count": 3, "log": True}}}, [1e7, 1e8, 1e9]),
        ({"grid": {"x": {"from": 1, "to": 9, "step": 2, "log": True}}}, [1, 2, 4, 8]),
        ({"columns": {"x": ["12M", "5K", 5], "oven": "gas"}}, [12e6, 5e3, 5]),
        ([{"x": 1}, {"x": "2B"}], [1, 2e9]),
        ({"simplex": {"names": ["x", "y"], "steps": 4}, "where": "y < 0.5"}, [1, 0.75]),
        ({"region": {"x": [1, "2,000", 3]}, "where": "y != 6", "derived": {"y": "2 * x"}}, [1, 2000]),
        ("table.csv", [1, 2]),
        ({"file": "table.csv", "rename": {"x": "dose"}}, [0.5, 1.5]),
    ],
)
def test_ways_to_give_candidates(tmp_path, candidates, levels):
    (tmp_path / "table.csv").write_text("X;Dose\n1;0,5\n2;1,5\n")
    assert read(tmp_path, candidates=candidates).problem.table.x.tolist() == levels


def test_one_bad_cell_does_not_turn_sizes_into_categories(tmp_path):
    (tmp_path / "table.csv").write_text("x\n10M\n2OM\n30M\n")
    with pytest.raises(bd.InputError, match="'2OM' in row 2"):
        read(tmp_path, candidates="table.csv")
    assert len(read(tmp_path, candidates="table.csv", response="C(x)").problem.parameters) == 3


def test_a_matrix_needs_no_response(tmp_path):
    assert read(tmp_path, candidates=[[1, 0], [1, "2K"]], response=None).problem.candidates[1, 1] == 2000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": None}, "no format version.*Set version = 2"),
        ({"version": 3}, "Upgrade"),
        ({"criteron": "D"}, "unknown key 'criteron'. Did you mean 'criterion'"),
        ({"candidates": None}, "'candidates' is missing"),
        ({"candidates": {"gird": {}}}, "candidates: unknown key 'gird'. Did you mean 'grid'"),
        ({"candidates": "absent.csv"}, "cannot read .*absent.csv"),
        ({"candidates": {"columns": {"x": [1, 2, 3], "y": [1, 2]}}}, "'y' has 2 values"),
        ({"candidates": {"grid": {"x": [1, "2O"]}}}, "x: '2O' stands among numbers"),
        ({"candidates": {"grid": {"x": [0, float("nan")]}}}, "'x' include a missing value"),
        ({"candidates": {"grid": {"x": {"from": 0, "to": 1, "count": 1e15}}}}, "limit is 10,000,000"),
        ({"candidates": {"grid": dict.fromkeys("abcdefghijklmnopqrst", X5)}}, "past the limit"),
        ({"candidates": {"grid": {"x": X5}, "derived": {"cost": "2 * y"}}}, "derived: .*unknown name 'y'"),
        ({"constraints": [{"type": "Buget"}]}, "entry 1: unknown constraint 'Buget'. Did you mean 'Budget'"),
        ({"constraints": [{"type": "Budget", "cost": "cost", "limt": 1}]}, "Did you mean 'limit'"),
        ({"constraints": [{"type": "Budget", "cost": "cost"}]}, "'limit' is missing"),
        ({"constraints": [{"type": "Budget", "cost": "cots", "limit": 1}]}, "Did you mean 'cost'"),
        ({"constraints": [{"type": "Budget", "cost": "x", "limit": 1}]}, "'x' must not be negative"),
        ({"constraints": [{"type": "Quota", "where": "x > 0", "at_most": 1, "share": "no"}]}, "Give true or false"),
        ({"constraints": [{"type": "BlockSize", "exactly": 2}]}, "needs blocks"),
        ({"constraints": {"type": "RunCount", "n": 4}}, "double brackets"),
        ({"solv": {}}, "Did you mean 'solve'"),
        ({"constraints": [{"type": "MaxLevels", "by": 3, "k": 1}]}, "entry 1: by: found 3. Give text in quotes"),
        ({"constraints": [{"type": "Problem"}]}, "unknown constraint 'Problem'"),
        ({"candidates": {"grid": {"x": {"to": 1, "count": 3}}}}, "candidates: grid: x: the key 'from' is missing"),
        ({"solve": {"timelimit": 1}}, "solve: unknown key 'timelimit'. Did you mean 'time_limit'"),
    ],
)
def test_mistakes_are_named_with_their_place(tmp_path, changes, message):
    with pytest.raises(bd.InputError, match=message):
        read(tmp_path, **changes)


@pytest.mark.parametrize(
    "code", ["open('{}', 'w')", "x.to_csv('{}')", "np.savetxt('{}', x)", "__import__('os').mkdir('{}')"]
)
def test_expressions_are_mathematics_only(tmp_path, code):
    code = code.format((tmp_path / "made").as_posix())
    for changes in [
        *({"response": form.format(code)} for form in ("{}", "I({})", "{{{}}}", "poly(x, {})", "C(x, {})")),
        {"response": EMAX | {"mean": f"a * b * {code}"}},
        {"candidates": {"grid": {"x": X5}, "derived": {"cost": code}}},
        {"constraints": [{"type": "Required", "where": code}]},
    ]:
        with pytest.raises(bd.InputError):
            read(tmp_path, **changes)
    assert not (tmp_path / "made").exists()


def slots(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from slots(value)


DOCUMENTS = [
    *(BASE | written for written, _ in PARTS),
    *(BASE | {"constraints": [written]} for written, _ in CONSTRAINTS),
    BASE | {"candidates": {"region": {"x": {"from": 0, "to": 1}}, "mixture": ["x", "y"], "where": "x < 0.9"}},
    *(tomllib.loads((MODELS / name).read_text()) for name in ("baking_days.toml", "response_surface.toml")),
]
WORDS = st.sampled_from(["", "x", "cost", "x > 0", "1B", "type", "file", "grid", "from", "D", "Budget", "\0"])
LEAVES = WORDS | st.booleans() | st.sampled_from([-1, 0, 1, 3, 10**30, 0.5, 1e308, 1e-320, np.inf, np.nan])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner), max_leaves=4)


@settings(max_examples=200)
@given(st.sampled_from(DOCUMENTS), st.integers(0, 1000), VALUES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_value_anywhere_gives_a_problem_or_our_error(tmp_path_factory, document, place, value):
    document = copy.deepcopy(document)
    places = list(slots(document))
    node, key = places[place % len(places)]
    node[key] = value
    with contextlib.suppress(bd.BudgetDoeError):
        assert read(tmp_path_factory.getbasetemp(), document).problem.parameters


@pytest.mark.parametrize(
    "text",
    [
        'candidates = "a.csv"\nresponse = "T"',
        'candidates = "a.csv"\nresponse = {type = "Nonlinear", mean = "exp(-E / T)", parameters = {E = 1}}',
        'candidates.grid.T = ["300K", "350K"]\nresponse = "T"',
        'candidates.grid.T = {from = "300K", to = "350K", count = 3}\nresponse = "T"',
        'candidates.region.T = {from = "300K", to = "350K"}\nresponse = "T"',
    ],
)
def test_kelvins_are_not_read_as_thousands(tmp_path, text):
    (tmp_path / "a.csv").write_text("T\n300K\n350K\n")
    (tmp_path / "a.toml").write_text(f"version = 1\n{text}")
    with pytest.raises(bd.InputError, match="Write 350 if K is a unit, or 350e3"):
        read_problem(tmp_path / "a.toml")


@pytest.mark.parametrize("cells", ["150°C,175°C,200°C", "2 h,30 min,4 h", "5mg,10mg,20", "$5,$10,$20"])
def test_numbers_with_units_are_not_taken_for_levels(tmp_path, cells):
    (tmp_path / "table.csv").write_text("x\n" + cells.replace(",", "\n"))
    with pytest.raises(bd.InputError, match=r"a number with a unit\. Write \d+,.*C\(x\)"):
        read(tmp_path, version=2, candidates="table.csv")
    assert len(read(tmp_path, version=2, candidates="table.csv", response="C(x)").problem.parameters) == 3


@pytest.mark.parametrize("response", ["x", "C(x)"])
def test_levels_that_differ_only_in_capitals_are_refused(tmp_path, response):
    (tmp_path / "table.csv").write_text("x\nNorth\nSouth\nnorth\n")
    with pytest.raises(bd.InputError, match="'North' and 'north'"):
        read(tmp_path, version=2, candidates="table.csv", response=response)


@pytest.mark.parametrize("levels", [["AA", "Aa", "aa"], ["1a", "2a", "2b"], ["1st", "2nd", "3rd"]])
def test_codes_are_levels(tmp_path, levels):
    assert len(read(tmp_path, version=2, candidates={"grid": {"x": levels}}).problem.parameters) == 3


def test_a_minus_sign_that_an_exporter_escaped_is_a_minus_sign(tmp_path):
    (tmp_path / "table.csv").write_text('"x"\n"\'-5"\n"0"\n"5"\n')
    assert read(tmp_path, candidates="table.csv").problem.table["x"].tolist() == [-5, 0, 5]


def test_a_new_public_class_can_be_named_with_no_code_of_its_own(tmp_path, monkeypatch):
    @dataclass
    class NoneAbove:
        where: "Where"  # noqa: F821
        limit: "float" = 0

        def __call__(self, runs):
            return runs.total(where=self.where) <= self.limit

    monkeypatch.setattr(bd, "NoneAbove", NoneAbove, raising=False)
    monkeypatch.setattr(bd, "__dir__", lambda: ["NoneAbove"])
    written = {"type": "none above", "where": {"x": "50%"}, "limit": "2K"}
    assert read(tmp_path, constraints=[written]).problem.constraints[0] == NoneAbove({"x": 0.5}, 2000)


def test_version_1_keeps_its_default_criterion_and_its_order_of_columns(tmp_path):
    changes = {"candidates": {"grid": {"a": ["p", "q", "r"], "b": ["u", "v", "w"]}}, "response": "a * b"}
    old, new = (read(tmp_path, version=version, **changes).problem for version in (1, 2))
    assert isinstance(old.criterion, bd.AOptimal)
    assert old.parameters[-3] == new.parameters[-2] != new.parameters[-3]


@pytest.mark.parametrize("levels", [["10 mg", "20 mg", "40 mg"], ["North", "north", "South"]])
def test_version_1_takes_each_spelling_for_a_level_and_says_so(tmp_path, levels):
    declared = read(tmp_path, candidates={"grid": {"x": levels}})
    assert len(declared.problem.parameters) == 3
    assert "each spelling is a level" in str(declared.readings[0])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("count", 6, 6), ("Reps", 6, 6), ("n", 6, None), ("runs", 6, None), ("n_runs", 3, 6), ("repetitions", 3, 6)],
)
def test_version_1_counts_completed_runs_by_its_own_names(tmp_path, name, old, new):
    completed = [{"x": x, name: x + 2} for x in (-1, 0, 1)]
    declared = read(tmp_path, completed=completed)
    assert len(declared.problem.completed) == old
    assert bool(declared.readings[0].warnings) == (old != new)
    with pytest.raises(bd.InputError, match="may say how often") if new is None else contextlib.nullcontext():
        assert len(read(tmp_path, version=2, completed=completed).problem.completed) == new


def test_a_star_that_marks_rows_is_not_a_missing_number(tmp_path):
    (tmp_path / "table.csv").write_text("x,must\n0,*\n1,\n2,\n")
    required = [{"type": "Required", "where": {"must": "*"}}]
    problem = read(tmp_path, candidates="table.csv", constraints=required).problem
    assert problem.table["must"].fillna("").tolist() == ["*", "", ""]


def test_a_numbered_column_is_not_a_factor_for_its_name_alone(tmp_path):
    assert read(tmp_path, candidates={"columns": {"x": [0, 1], "x_2": [5, 6]}}).factors == ("x",)
