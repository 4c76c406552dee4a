"""Go objects under pickle and fork."""

import copy
import os
import pickle
import re
import tempfile
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import built
import ndbridge
import projects
import support
from ndbridge import _arguments
from ndbridge._objects import marshaled

things = built.Lazy("things")


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def diary_of(*entries):
    diary = things.Diary()
    for entry in entries:
        diary.write(entry)
    return diary


@pytest.mark.parametrize("duplicate", [round_trip, copy.copy, copy.deepcopy])
def test_marshal_binary_carries_the_state(duplicate):
    diary = diary_of("a").twin()
    diary.note = "kept"
    other = duplicate(diary)
    other.write("b")
    assert (repr(diary), repr(duplicate(other)), other.note) == ("Diary[a]", "Diary[a b]", "kept")


def test_errors_of_saving_and_restoring_reach_the_caller():
    with pytest.raises(RuntimeError, match="too private"):
        pickle.dumps(diary_of("secret"))
    with pytest.raises(RuntimeError, match="unreadable"):
        round_trip(diary_of("smudge"))
    with diary_of() as diary:
        pass
    with pytest.raises(ValueError, match="closed"):
        pickle.dumps(diary)


@pytest.mark.parametrize("make", ["Recipe", "new_recipe"])
def test_another_is_made_again_on_first_use_from_the_arguments_as_they_were(make, no_leaks):
    notes, steps, data = {"n": [1]}, [2], bytearray(b"\3")
    with ndbridge.scope():
        weights = ndbridge.full((2,), 4)
        words = (word for word in "xy")
        recipe = getattr(things, make)(
            Path("p"), words, weights, notes, {"width": np.int8(9)}, steps=steps, data=data
        )
        weights.numpy()[0] = notes["n"][0] = steps[0] = data[0] = 0
    recipe.stir()
    made = things.counts()[0]
    other = round_trip(round_trip(recipe))
    assert things.counts()[0] == made
    assert other.given() == recipe.given() == "p[x y] [4 4] map[n:[1]] {9 [2]} <nil> [3]"
    assert other.stir() == 1 and things.counts()[0] == made + 1


def test_arrays_that_stand_for_slices_are_remembered_too():
    words, steps = np.array(["a", "b"]), np.arange(2)
    recipe = things.Recipe("", words, steps=steps)
    words[0], steps[0] = "z", 9
    assert round_trip(recipe).given() == recipe.given()


def test_assignments_are_repeated_in_their_order():
    recipe = things.Recipe("a", diary=diary_of("b"))
    recipe.width, recipe.size, recipe.name = 1, {"width": 2, "steps": iter([3])}, "c"
    assert round_trip(recipe).size == (2, [3])
    recipe.width = 4
    with pytest.raises(TypeError):
        recipe.name = 5
    other = round_trip(recipe)
    assert (other.size, other.name) == ((4, [3]), "c") and "Diary[b]" in other.given()


def test_only_a_large_tensor_is_kept_alive(monkeypatch):
    monkeypatch.setattr(_arguments, "MAX_COPIED_BYTES", 8)
    tensors = [np.ones(2, "f"), np.ones(3, "f")]
    recipes = [things.Recipe("", weights=tensor) for tensor in tensors]
    alive = [weakref.ref(tensor) for tensor in tensors]
    del tensors
    assert [reference() is not None for reference in alive] == [False, True]
    assert [round_trip(recipe).given() for recipe in recipes] == [r.given() for r in recipes]


@pytest.mark.parametrize("duplicate", [round_trip, copy.copy])
def test_a_large_tensor_that_has_changed_is_noticed(duplicate, monkeypatch):
    monkeypatch.setattr(_arguments, "MAX_COPIED_BYTES", 8)
    weights = np.ones(6, "f")[::2]
    recipe = things.Recipe("", weights=weights)
    weights[2] = 2
    with pytest.raises(ValueError, match=r"has changed.*MarshalBinary"):
        duplicate(recipe).given()


def test_a_large_array_outlives_its_scope(monkeypatch):
    monkeypatch.setattr(_arguments, "MAX_COPIED_BYTES", 8)
    with ndbridge.scope():
        recipe = things.Recipe("", weights=ndbridge.full(3, 2))
    assert round_trip(recipe).given() == recipe.given()


def test_an_array_in_an_immutable_object_cannot_be_written():
    with things.Table() as table, table.values as values:
        assert values.readonly and values.numpy().tolist() == [1]


BOTH_REMEDIES = r"MarshalBinary and UnmarshalBinary.*//ndbridge:export immutable"


@pytest.mark.parametrize("duplicate", [round_trip, copy.copy, copy.deepcopy])
def test_one_that_methods_may_change_refuses_to_travel(duplicate):
    with pytest.raises(TypeError, match=BOTH_REMEDIES):
        duplicate(things.Fitted(1))


def test_its_stored_pickle_still_loads_but_then_stays_in_the_process():
    built.load("things")
    fitted = pickle.loads(
        b"cndbridge._objects\nrebuild\n(I1\ncthings\nFitted\n"
        b"((Voffset\nI1\nd(Voffset\n(Vvalue\nI2\nddttR."
    )
    assert round_trip(fitted).offset == fitted.offset == 2
    fitted.fit(3)
    with pytest.raises(TypeError, match=BOTH_REMEDIES):
        pickle.dumps(fitted)


def test_a_stored_tensor_of_any_dtype_still_gives_its_raw_bytes():
    stored = _arguments.Copy(pickle.dumps(ndbridge.full(1, 258, "uint16")))
    recipe = ndbridge._objects.rebuild(1, things.Recipe, ({"name": "", "data": stored}, {}))
    assert recipe.given().endswith("[2 1]")


def peak_bytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


@built.own_process
def test_forks_hold_one_saved_copy_and_free_it():
    size = 128 << 20
    heavy = things.Heavy(size)
    before = support.resident_bytes()
    for _ in range(3):
        support.in_fork(lambda: None)
        assert support.resident_bytes() < before + size // 4
    assert peak_bytes() < before + size * 1.25

    def child():
        assert len(heavy) == size

    support.in_fork(child)


def test_closing_before_first_use_makes_nothing():
    recipe = things.Recipe("a")
    before = things.counts()
    with round_trip(recipe) as other:
        pass
    with pytest.raises(ValueError, match="closed"):
        other.given()
    assert things.counts() == before


def test_a_bad_call_of_the_constructor_gets_its_usual_message():
    for args, kwargs, message in [
        (("a",), {"name": "b"}, "name"),
        (("a", "words"), {}, r"Recipe\(words\)"),
        (("a",), {"colour": 1}, "colour"),
        ((None,) * 9, {}, "9"),
    ]:
        with pytest.raises(TypeError, match=message):
            things.Recipe(*args, **kwargs)


def test_one_that_can_do_neither_says_how_to_fix_that():
    with pytest.raises(TypeError, match=r"Recipe cannot be pickled.*MarshalBinary and Unmarshal"):
        pickle.dumps(things.Recipe("a").clone())


def test_the_marshal_binary_of_one_field_is_not_the_state():
    dated = things.Dated()
    dated.label = "kept"
    assert round_trip(dated).label == "kept"


@built.own_process
def test_a_subclass_keeps_its_class_and_attributes():
    global Titled

    class Titled(things.Diary):
        __slots__ = ("slot",)
        __hash__ = None

        def __init__(self, title):
            super().__init__()
            self.title = self.slot = title
            self.write(title)

    def check(diary):
        assert (type(diary), diary.title, diary.slot, len(diary)) == (Titled, "t", "t", 1)

    diary = Titled("t")
    check(round_trip(diary))
    support.in_fork(lambda: check(diary))


@built.own_process
def test_objects_survive_two_forks():
    diary, unused, recipe = diary_of("a"), diary_of("u"), things.Recipe("r")
    clone, fitted = recipe.clone(), things.Fitted(1)
    diary.write("b")
    recipe.stir()
    recipe.name = "s"

    def child():
        assert things.counts() == (0, 0)
        assert "Diary[a b]" in things.Recipe("", diary=diary).given()
        diary.write("c")
        assert (recipe.name, recipe.stir()) == ("s", 1)
        with pytest.raises(RuntimeError, match=r"does not survive a fork.*MarshalBinary"):
            clone.given()
        with pytest.raises(RuntimeError, match=BOTH_REMEDIES):
            fitted.fit(2)
        assert repr(round_trip(unused)) == "Diary[u]"
        support.in_fork(grandchild)

    def grandchild():
        assert (repr(diary), repr(unused), recipe.stir()) == ("Diary[a b c]", "Diary[u]", 1)

    support.in_fork(child)
    assert (len(diary), recipe.stir()) == (2, 2)


@built.own_process
def test_threads_that_meet_at_first_use_make_one_object():
    recipe = things.Recipe("r")

    def child():
        threads = [threading.Thread(target=recipe.given) for _ in range(8)]
        for action in threading.Thread.start, threading.Thread.join:
            list(map(action, threads))
        assert things.counts() == (1, 0)

    support.in_fork(child)


@built.own_process
def test_a_fork_goes_ahead_when_saving_or_making_fails():
    marshaled.SAVING_SECONDS = 1
    private, locked = diary_of("secret"), diary_of("a")
    _first, recipe = things.Recipe(""), things.Recipe("once")
    next(holder := locked.locked())

    def child():
        for use, cause in (private.len, "too private"), (locked.len, "took more than"):
            with pytest.raises(RuntimeError, match=cause):
                use()
        with pytest.raises(RuntimeError, match="not the first"):
            recipe.given()
        things.Recipe("")
        assert recipe.name == "once"

    support.in_fork(child)
    holder.close()


def test_stored_pickles_load():
    built.load("things")
    head = b"cndbridge._objects\nrebuild\n(I1\n"
    diary = pickle.loads(head + b"cthings\nDiary\nC\x03a btR.")
    recipe = pickle.loads(head + b"cthings\nRecipe\n((Vname\nVa\nd(Vwidth\n(Vvalue\nI2\nddttR.")
    assert (repr(diary), recipe.name, recipe.width) == ("Diary[a b]", "a", 2)
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        pickle.loads(head.replace(b"I1", b"I2") + b"NNtR.")


def use_in_a_task(diary, recipe, array):
    diary.write(recipe.name)
    return os.getpid(), diary, array.readonly, array.astype("int32")


def send_through_ray(folder):
    import ray

    ray.init(
        address="local",
        num_cpus=1,
        include_dashboard=False,
        object_store_memory=100 << 20,
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    try:
        diary, recipe = diary_of("a"), things.Recipe("b", weights=np.ones(2, "f"))
        array = ndbridge.full((1 << 18,), 3)
        task = ray.remote(use_in_a_task).remote(diary, ray.put(recipe), array)
        pid, written, was_in_the_store, converted = ray.get(task, timeout=120)
        assert pid != os.getpid() and was_in_the_store
        assert (repr(diary), repr(written)) == ("Diary[a]", "Diary[a b]")
        assert converted.dtype == "int32" and (converted.numpy() == 3).all()
    finally:
        ray.shutdown()


@projects.full_only
def test_ray_carries_objects_and_arrays():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        # These keep Ray 2.61 on loopback. Without the file it asks cloud metadata services
        # where it runs, even when it is to report nothing.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        local = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        built.isolated(
            send_through_ray,
            folder,
            timeout=300,
            executable=support.FULL_PYTHON,
            HOME=folder,
            **local,
        )
