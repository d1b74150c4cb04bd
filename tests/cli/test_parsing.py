"""`--set` and `--pin` on input as people type it."""

import re
import shlex

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from cgpi_ray import UsageError
from cgpi_ray.cli.flags import read_flags
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.space import checked_space


def axes(*words):
    return read_flags("test", ["--set", *words]).axes


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("FALSE,tRue,NONE,null", [False, True, None, None]),
        ("(5,5)", [(5, 5)]),
        ("[5, 5], ( 6 , 7 )", [(5, 5), (6, 7)]),
        ("[5 5]", [(5, 5)]),
        ("5x5,0.5X-1,5 × 6,0x10", [(5, 5), (0.5, -1), (5, 6), (0, 10)]),
        ("(5,),[5],(),[[1,2],[FALSE,a]]", [(5,), (5,), (), ((1, 2), (False, "a"))]),
        ("1e3,50k,1.5M,007,1_000,+2,0x1F", [1000, 50_000, 1_500_000, 7, 1000, 2, 31]),
        ("−1,1e−3, -2.0,.5,1e30", [-1, 0.001, -2.0, 0.5, 1e30]),
        ("""\\'a, b\\',\\"c=d\\",\\'FALSE\\',\\'007\\',\\'\\'""", ["a, b", "c=d", "FALSE", "007", ""]),
        ("\u201ca,b\u201d", ["a,b"]),
        (
            "a=b,it\\'s,'two words',maps/a.txt,f(1,2),3d,k",
            ["a=b", "it's", "two words", "maps/a.txt", "f(1,2)", "3d", "k"],
        ),
    ],
)
def test_a_setting_of_unknown_type(typed, values):
    assert repr(axes(*shlex.split(f"env.x={typed}"))) == repr({"env.x": values})


@pytest.mark.parametrize(
    ("typed", "space"),
    [
        *((f"hidden={each}", {"hidden": [(64, 64)]}) for each in ("(64,64)", "[64, 64]", "64 x 64", "[[64,64]]")),
        *((f"hidden={each}", {"hidden": [(8,), (64,)]}) for each in ("[8],[64]", "(8) (64,)", "[[8],[64]]")),
        *((f"hidden={each}", {"hidden": [(8,), (8, 8)]}) for each in ("8,8x8", "[8, 8x8]", "[(8,), (8, 8)]")),
        *((f"lr={each}", {"lr": [1e-4, 1e-3]}) for each in ("[1e-3, 1e-4]", "1e−3 0.0001", " 1e-3 , 1e-4")),
        *(
            (each, {"lr": [0.1], "batch_size": [1000]})
            for each in ("lr = 0.1 batch_size =1k", "'lr=.1 batch-size=1e3'", "lr=0.1,batch_size=01000")
        ),
        ("'env.a=1 env.b=2'", {"env.a": [1], "env.b": [2]}),
    ],
)
def test_hyperparameters(typed, space):
    assert checked_space(axes(*shlex.split(typed))) == space


@pytest.mark.parametrize(
    ("typed", "parts"),
    [
        ("hidden=64,64", ["64x64", "[64],[64]"]),
        ("hidden=64 128", ["64x128", "[64],[128]"]),
        ("env.x=(5)", ["5 for the value", "[5] for a tuple"]),
        ("env.x=Off", ["False", "\"'Off'\""]),
        ("env.x=10,000", ["10000", "10,0 "]),
        ("'env.x=1 2'", ["1,2 for several", "[1,2]"]),
        ("env.x=1/4", ["0.25", "\"'1/4'\""]),
        ("env.x=(5,5", ["lacks a closing )"]),
        ("env.x=5,5]", ["unmatched ]"]),
        ("env.x=\\'a,b", ["cannot read 'a"]),
        ("env.x={a:1}", ["cannot read {a:1}"]),
        ("env.x=(1,2)x(3,4)", ["cannot read"]),
        ("env.x=" + "[" * 2000, ["nest at most"]),
        ("env.x=inf", ["finite numbers"]),
        ("env.x=5,[5]", ["both be named 5"]),
        ("env.x= env.y=1", ["env.x has no values"]),
        ("epsilon=TRUE", ["bad value True for epsilon"]),
        ("lr 0.1", ["NAME=V"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_wrong_is_refused(typed, parts):
    with pytest.raises(UsageError, match=".*".join(map(re.escape, parts))):
        checked_space(axes(*shlex.split(typed)))


NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
SCALARS = st.none() | st.booleans() | NUMBERS | st.text() | st.text("ab =,'\"([])\\")
VALUES = st.recursive(SCALARS, lambda items: st.lists(items, max_size=3).map(tuple), max_leaves=6)


@given(st.lists(VALUES, min_size=1, max_size=3))
def test_python_literals_are_read_back_wherever_the_shell_splits_them(values):
    line = f"env.x={', '.join(map(repr, values))} env.y=1"
    assume(not re.search(r" -\D", line))  # argparse would take that word for a flag
    assert axes(line) == axes(*line.split(" ")) == {"env.x": values, "env.y": [1]}


@given(SCALARS | st.lists(NUMBERS, min_size=2, max_size=3).map(tuple))
@example("FALSE")
@example("Null")
def test_a_value_is_read_back_from_its_label(value):
    assume(str(value).lower() not in ("yes", "no", "on", "off", "inf", "infinity", "nan"))  # these are refused
    assert axes(f"env.x={format_value(value)}") == {"env.x": [value]}


@given(
    st.sampled_from(["env.x", "hidden", "lr"]), st.lists(st.text("01x.ek−,=()[]{}'\"\\ ;/a"), min_size=1, max_size=3)
)
def test_any_input_gives_a_space_or_a_usage_error(name, words):
    try:
        assert name in checked_space(axes(f"{name}={words[0]}", *words[1:]))
    except UsageError as error:
        assert "\0" not in str(error)


def test_pins():
    words = ["--pin", "env Walk size=5=1f3a", "mine=2b", "--pin", "mine = 2b"]
    assert read_flags("test", words).pins == {"env Walk size=5": "1f3a", "mine": "2b"}
    for bad, message in ((["mine"], "NAME=IDENTITY"), (["mine="], "NAME=IDENTITY"), (["a=1", "a=2"], "given twice")):
        with pytest.raises(UsageError, match=message):
            read_flags("test", ["--pin", *bad])
