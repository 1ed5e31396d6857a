import pytest

from cutline import CutlineError
from cutline.core.machine import Machine
from cutline.workspace.params import load_params, resolve
from tests.helpers import write

CORPUS = "corpora: {c: {source: x.csv}}\n"


@pytest.fixture
def load(tmp_path):
    return lambda text: load_params(write(tmp_path / "params.yaml", text))


def test_maps_merge_deeply_and_lists_replace(load):
    params = load("""
        backbones:
          a: {mean: [0.1, 0.2, 0.3], head: {width: 128, layers: 3}, train: {head_lr: 1e-2}}
          b: {extends: a, mean: [0.4, 0.5, 0.6], head: {width: 256}}
          c: {extends: b, seed: 7}
    """).params
    c = params.backbones["c"]
    assert (c.mean, c.head.width, c.head.layers, c.seed) == ([0.4, 0.5, 0.6], 256, 3, 7)
    assert c.train.head_lr == 0.01
    assert params.backbones["a"].head.width == 128


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("backbones: {a: {train: {stepz: 3}}}", "backbones.a.train.stepz: .*did you mean 'steps'"),
        ("backbone: {}", "backbone: unknown key; did you mean 'backbones'"),
        ("backbones: {a: {extend: b}}", "did you mean 'extends'"),
        ("report: {published: [{source: s, top1: {}, nte: x}]}", "published.0.nte: .*'note'"),
        ("demo: {captiond: 30}", "demo.captiond: .*'captioned'"),
        (
            "backbones: {a: {train: {steps: many}}}",
            'a.train.steps: .*integer of 1 or more, not "many"',
        ),
        ("backbones: {a: {train: {steps: true}}}", "a.train.steps: .*integer"),
        ("backbones: {a: {train: {head_lr: .nan}}}", "a.train.head_lr"),
        ("backbones: {a: {objective: clip}}", "a.objective: .*mlm, tokens, mrm, contrastive"),
        ("backbones: {a: {head: {width: 130, attention_heads: 4}}}", "a.head: width 130"),
        ("corpora: {c: {}}", "corpora.c.source: is required"),
        ("corpora: {c: {source: x, encoding: klingon}}", "corpora.c.encoding"),
        ("corpora: {c: {source: x, val_share: 0.5, test_share: 0.5}}", "nothing to train on"),
        ("labelled: {l: {source: x, classes: 3}}", "labelled.l.classes: "),
        (CORPUS + "backbones: {a: {corpus: d}}", "backbones.a.corpus: 'd' is not in corpora"),
        ("tasks: {t: {labelled: l}}", "tasks.t.labelled: 'l' is not in labelled"),
        ("backbones: {a: {extends: b}, b: {extends: a}}", "circle: a > b > a"),
        ("backbones: {a: {extends: z}}", "backbones.a.extends: no entry 'z'"),
        ("backbones: {a.b: {}}", "no dots"),
        ("backbones: {'a; rm x': {}}", "a name starts with a letter"),
        ("backbones: [a]", "backbones: should be a map"),
        ("backbones:\n  a: &x {seed: 1}\n  b:\n    <<: *x", "line 4: YAML merge keys"),
        ("backbones:\n  a: {}\n  a: {}", "line 3: .*duplicate key"),
        ("backbones:\n\ta: {}", "line 2"),
    ],
)
def test_a_mistake_is_named_by_its_key(load, text, expected):
    with pytest.raises(CutlineError, match=expected):
        load(text)


def test_an_inherited_mistake_is_reported_once_where_it_was_typed(load):
    with pytest.raises(CutlineError) as error:
        load("backbones: {heir: {extends: base}, base: {train: {stepz: 1}}}")
    assert str(error.value).count("stepz") == 1
    assert "backbones.base.train.stepz" in str(error.value)


def test_switching_off_reaches_users_but_not_heirs(load):
    resolved = load("""
        corpora: {gone: {source: x, enabled: false}, here: {source: y}}
        backbones:
          base: {enabled: false, seed: 3}
          a: {extends: base, corpus: gone}
          b: {extends: a, corpus: here}
        tasks:
    """)
    assert list(resolved.params.backbones) == ["b"]
    assert resolved.params.backbones["b"].seed == 3
    assert resolved.off["backbones.a"] == "needs corpora.gone"


@pytest.mark.parametrize("name", ["CUTLINE_DEVICE", "CUTLINE_WORKERS", "CUTLINE_MICRO_BATCH"])
def test_a_bad_machine_setting_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "-1")
    with pytest.raises(CutlineError, match=name):
        Machine.from_environment()


def test_an_heirs_objective_takes_the_place_of_its_parents_objectives():
    backbones = {
        "mixed": {"objectives": {"mlm": 1, "tokens": 2}},
        "alone": {"extends": "mixed", "objective": "bicaption"},
        "fewer": {"extends": "mixed", "objectives": {"mlm": 0}},
    }
    found = resolve({"backbones": backbones}).params.backbones
    assert (found["alone"].losses, found["fewer"].losses) == ({"bicaption": 1}, {"tokens": 2})
