"""Properties, len() and repr() of Go objects."""

import copy
import json
import threading

import pytest

import built
import ndbridge
from support import ROOT, run

things = built.Lazy("things")
pytestmark = pytest.mark.usefixtures("no_leaks")


def test_len_and_repr_and_an_empty_object_is_true():
    diary = things.Diary()
    assert len(diary) == diary.len() == 0 and diary
    diary.write("rain")
    assert len(diary) == 1 and repr(diary) == str(diary) == diary.string() == "Diary[rain]"
    diary.close()
    assert diary and repr(diary).startswith("<things.Diary object at")


def test_a_subclass_with_a_length_of_its_own_is_false_when_empty():
    class Counted(things.Diary):
        def __len__(self):
            return self.len()

    assert not Counted()


def test_methods_of_another_shape_stay_methods():
    with things.Panel() as panel:
        assert (panel.len(3), panel.string(True)) == (3, True)
        assert not hasattr(panel, "__len__") and repr(panel).startswith("<things.Panel")


def test_go_sees_what_python_assigns():
    values = {"depth": 2, "lower": True, "level": -3, "from_": "é", "tags": ["a"]}
    values |= {"scores": {"b": 0.5}, "limit": 7, "property": 10**9, "list": (4,)}
    with things.Panel() as panel:
        for name, value in values.items():
            setattr(panel, name, {"x": 4} if name == "list" else value)
            assert getattr(panel, name) == value
        assert panel.seen() == "2 true -3 é [a] map[b:0.5] true 1s {4}\n"
        panel.limit = panel.tags = None
        assert (panel.limit, panel.tags) == (None, [])
        with pytest.raises(OverflowError, match=r"Panel\.level"):
            panel.level = 128
        with pytest.raises(TypeError, match=r"Panel\.from_"):
            panel.from_ = 1
    with pytest.raises(ValueError, match="closed"):
        _ = panel.lower


@pytest.mark.parametrize(
    "change",
    [
        "p.tags.append('x')",
        "p.tags.sort()",
        "p.tags[0] = 'x'",
        "del p.tags[:]",
        "p.scores['x'] = 1",
        "p.scores.update(x=1)",
        "p.groups['g'].pop()",
        "p.groups['g'][0].steps.clear()",
    ],
)
def test_a_change_to_the_copy_of_a_field_is_refused(change):
    with things.Panel() as panel:
        panel.tags, panel.groups = ["a"], {"g": [(1, [2])]}
        with pytest.raises(TypeError, match="assign to the field"):
            exec(change, {"p": panel})
        assert (panel.tags, panel.scores, panel.groups) == (["a"], {}, {"g": [(1, [2])]})


def test_the_copy_of_a_field_is_otherwise_a_list_or_a_dict():
    with things.Panel() as panel:
        panel.tags += "a", "b"
        panel.tags *= 2
        panel.scores |= {"c": 1}
        assert json.dumps([panel.tags, panel.scores]) == '[["a", "b", "a", "b"], {"c": 1.0}]'
        for own in copy.copy(panel.tags), panel.tags[:], copy.deepcopy(panel.scores):
            own.clear()
            assert not own


def test_go_keeps_the_array_and_the_object_in_a_field():
    with things.Panel() as panel:
        closed = things.counts()[1]
        panel.weights.numpy()[0] = 5
        panel.recipe.name += "most"
        weights = panel.weights
        assert isinstance(weights, ndbridge.Array) and panel.recipe.name == "innermost"
        assert things.counts()[1] == closed and panel.mood == 3
        for name in "weights", "recipe", "mood":
            with pytest.raises(AttributeError, match=f"'{name}'.*no setter"):
                setattr(panel, name, getattr(panel, name))
    assert weights.numpy().tolist() == [5, 2]
    weights.close()


def test_fields_that_python_cannot_hold_are_left_out():
    for name in "mutex", "done", "hook", "any", "when", "chain", "logger", "stranger":
        assert not hasattr(things.Panel, name)
    assert not hasattr(things, "Stranger")


@built.own_process
def test_threads_share_a_property():
    panel, texts = things.Panel(), {"", "a" * 1000}

    def use(text):
        for _ in range(2000):
            panel.from_ = text
            assert panel.from_ in texts

    threads = [threading.Thread(target=use, args=(text,)) for text in texts]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))


def test_from_c(tmp_path):
    dist = built.probe_dist()
    source = ROOT / "tests/python/testdata/use_things.c"
    flags = ["-Wall", "-Wextra", "-Werror", "-iquote", dist, "-iquote", ROOT / "tests/c"]
    run("cc", *flags, source, f"-L{dist}", "-lprobe", f"-Wl,-rpath,{dist}", cwd=tmp_path)
    assert run(tmp_path / "a.out", cwd=tmp_path).stderr.endswith(" WARN at\n")
    assert "chatter.Spin" in run("go", "tool", "pprof", "-top", tmp_path / "cpu.pprof").stdout
